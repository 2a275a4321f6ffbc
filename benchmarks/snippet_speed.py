"""Times whole runs of exegesis on one opcode, one snippet, and a suite of 1,000 snippets.

Usage: python benchmarks/snippet_speed.py
"""

import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from exegesis.results.reader import read_records

SUITE_SIZE = 1000
RUNS = 15
REGISTERS = ("rax", "rbx", "rcx", "rdx", "r8", "r9", "r10")
TEMPLATES = (
    "add {a}, {b}",
    "imul {a}, {b}",
    "lea {a}, [{a} + 2*{b} + {n}]",
    "rol {a}, {n}",
    "mov {a}, [rsi + 8*{n}]",
    "mov [rdi + 8*{n}], {a}",
    "paddd xmm{x}, xmm{y}",
    "mulps xmm{x}, xmm{y}",
    "shufps xmm{x}, xmm{y}, {n}",
)


def seconds(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-m", "exegesis", "-mode=latency", *arguments], check=True, capture_output=True
    )
    return time.perf_counter() - start


def write_suite(directory: Path) -> None:
    """Files of one to eight instructions: integer and SSE arithmetic, loads and stores."""
    rng = random.Random(0)
    for number in range(SUITE_SIZE):
        lines = ["# LLVM-EXEGESIS-DEFREG RBX 3"]
        for template in rng.choices(TEMPLATES, k=rng.randint(1, 8)):
            (a, b), (x, y) = rng.sample(REGISTERS, 2), rng.sample(range(8), 2)
            lines.append(template.format(a=a, b=b, x=x, y=y, n=rng.randint(1, 31)))
        (directory / f"{number:04}.s").write_text("\n".join(lines) + "\n")


def main() -> None:
    pairs = [
        (seconds("-opcode-name=IMUL64rr"), seconds("-asm=imul rax, rbx; add rax, 1")) for _ in range(RUNS)
    ]
    opcode, snippet = map(statistics.median, zip(*pairs, strict=True))
    print(f"one opcode   {1000 * opcode:5.0f} ms (median of {RUNS})")
    print(f"one snippet  {1000 * snippet:5.0f} ms, {snippet / opcode:.2f} times as long")
    with tempfile.TemporaryDirectory() as directory:
        write_suite(Path(directory))
        results = Path(directory) / "results.yaml"
        total = seconds(f"-snippets-file={directory}", f"-benchmarks-file={results}")
        qualities = Counter(record.quality or "failed" for record in read_records(results))
    print(f"suite        {1000 * total / SUITE_SIZE:5.1f} ms a snippet: {dict(qualities)}")


if __name__ == "__main__":
    main()

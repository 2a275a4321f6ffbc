"""Reproduces the figures of docs/binaries.md and docs/python-api.md. Needs gcc, and an idle machine.

python benchmarks/blocks.py [loops] [libc] [seeds] [api]
"""

import itertools
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import exegesis

HERE = Path(__file__).parent
LIBC_FUNCTIONS = 200
API_OPCODES = (
    "ADD64rr",
    "IMUL64rr",
    "MOV64rm",
    "POPCNT64rr",
    "MULPDrr",
    "PSHUFBrr",
    "SHL64ri",
    "CRC32r64r64",
)


def loops():
    """The hot loop of each function as a block, against the real function as block_loops.c times it."""
    print("loop          shift  block   real  difference")
    for level, shift in itertools.product(("-O1", "-O3"), (0, 16, 32, 48)):
        with tempfile.TemporaryDirectory() as directory:
            program = Path(directory, "loops")
            subprocess.run(
                ["gcc", level, f"-DSHIFT={shift}", HERE / "block_loops.c", "-o", program], check=True
            )
            timings = subprocess.run([program], check=True, capture_output=True, text=True).stdout
            binary = exegesis.Binary(program)
        for name, per_element in map(str.split, timings.splitlines()):
            graph = exegesis.control_flow(binary, name)
            [block] = graph.blocks_of(graph.loops[0])
            [record] = exegesis.measure_blocks(block)
            measured = record.measurements[0].per_snippet_value
            # A vectorised iteration takes as many ints as its load is wide.
            widths = [line.instruction.opcode.memory_bytes for line in block.body]
            real = float(per_element) * (max(widths) // 4 if name == "sum" else 1)
            figures = f"{measured:6.2f} {real:6.2f} {measured / real - 1:+11.1%}"
            print(f"{name:9} {level} {shift:5} {figures}  {record.quality}")


def libc(seed=0):
    path = next(word for word in Path("/proc/self/maps").read_text().split() if "/libc.so" in word)
    binary = exegesis.Binary(path)
    functions = {function.address: function for function in binary.functions}
    sample = random.Random(seed).sample(list(functions.values()), LIBC_FUNCTIONS)
    for jobs in (1, None):
        exegesis.stop_workers()
        start = time.perf_counter()
        blocks = [block for function in sample for block in exegesis.control_flow(binary, function).blocks]
        blocks = [block for block in blocks if all(edge.kind != "call" for edge in block.edges)]
        records = exegesis.measure_blocks(blocks, jobs=jobs)
        seconds = time.perf_counter() - start
        results = sum(not record.error for record in records)
        share = results / len(blocks)
        print(f"{path}, jobs={jobs}: results for {results} of {len(blocks)} blocks, {share:.1%}")
        print(f"  {1000 * seconds / results:.2f} ms for each result")
        for outcome, count in Counter(record.error or record.quality for record in records).most_common():
            print(f"  {count:5}  {outcome}")


def seeds():
    """Other samples of libc."""
    for seed in range(1, 5):
        libc(seed)


def api():
    """What a call costs once the worker runs, against one opcode's share of a sweep on one core."""
    names = API_OPCODES * 25
    exegesis.measure_opcodes(API_OPCODES, jobs=1)
    start = time.perf_counter()
    exegesis.measure_opcodes(names, jobs=1)
    in_sweep = (time.perf_counter() - start) / len(names)
    calls = []
    for name in names:
        start = time.perf_counter()
        exegesis.measure_opcodes(name, jobs=1)
        calls.append(time.perf_counter() - start)
    mean = statistics.mean(calls)
    print(f"an opcode in a sweep: {1000 * in_sweep:.2f} ms; in a call of its own: {1000 * mean:.2f} ms")
    print(f"  mean call / sweep: {mean / in_sweep:.2f}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("loops", "libc", "api"):
        {"loops": loops, "libc": libc, "seeds": seeds, "api": api}[part]()

"""The functions of the Python API that are more than a re-export. They take the same road as the commands.

Each imports what it needs, so that opcodes and records work where nothing can be measured.
"""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from exegesis.errors import ExegesisError, nearest
from exegesis.isa import encoder
from exegesis.isa.instruction import Instruction
from exegesis.isa.names import search_opcodes
from exegesis.isa.opcode import Opcode
from exegesis.isa.registers import register_class
from exegesis.isa.table import opcode as opcode_named
from exegesis.results.record import MODES, Record
from exegesis.snippet import Snippet

if TYPE_CHECKING:
    from exegesis.measure.settings import Settings
    from exegesis.measure.sweep import OpcodeTask
    from exegesis.run.pool import Task
    from exegesis.source.binary.block import Block

# Assembly text with any annotations, machine code, or a ready snippet.
Code = str | bytes | Snippet
FileName = str | os.PathLike[str]
OnRecord = Callable[[Record], object]
SnippetGenerator = Callable[[Opcode], Code | Iterable[Code] | None]


def find_opcodes(pattern: str) -> list[Opcode]:
    """The opcodes that an LLVM name, a mnemonic, a glob or an extension stands for."""
    return search_opcodes(pattern)


def encode(instruction: Instruction) -> bytes:
    """The bytes of exactly this opcode. The encoder itself would take XMM3 for EBX, as both are number 3."""
    for operand, value in zip(instruction.opcode.operands, instruction.operands, strict=False):
        if operand.kind == "reg" and operand.reg_class and value not in register_class(operand.reg_class):
            raise ExegesisError(f"cannot encode '{instruction}': {value} is not in {operand.reg_class}")
    return encoder.encode(instruction)


def measure_opcodes(
    patterns: str | Opcode | Iterable[str | Opcode],
    *,
    mode: str = "latency",
    operand_pairs: bool = False,
    generator: SnippetGenerator | None = None,
    clock: str = "auto",
    jobs: int | None = None,
    on_record: OnRecord | None = None,
) -> list[Record]:
    """Measure opcodes, given by LLVM name, mnemonic or glob, or as `find_opcodes` returns them.

    An opcode that is named singly and cannot run gets a record with an error; a pattern passes over it.
    A `generator` is asked for the code of each opcode that can run, and that is measured as written.
    """
    from exegesis.measure.selection import tasks_for_patterns

    if generator and operand_pairs:
        raise ExegesisError(
            "operand_pairs is for the built-in generator; your own code is repeated as written"
        )
    settings = _settings(mode, clock, jobs, operand_pairs)
    wanted = [patterns] if isinstance(patterns, str | Opcode) else patterns
    tasks = tasks_for_patterns([each.name if isinstance(each, Opcode) else each for each in wanted], settings)
    return _records(_generated(tasks, generator) if generator else tasks, settings, on_record)


def measure_assembly(
    code: Code | Iterable[Code],
    *,
    mode: str = "latency",
    clock: str = "auto",
    jobs: int | None = None,
    on_record: OnRecord | None = None,
) -> list[Record]:
    """Measure each piece of code, repeated as written. It is native code, and runs with your rights."""
    settings = _settings(mode, clock, jobs)
    return _records((_task(each, None, settings) for each in _pieces(code)), settings, on_record)


def measure_files(
    paths: FileName | Iterable[FileName],
    *,
    mode: str = "latency",
    clock: str = "auto",
    jobs: int | None = None,
    on_record: OnRecord | None = None,
) -> list[Record]:
    """Measure snippet files, bundles and directories of them, as -snippets-file does."""
    from exegesis.measure.snippets.task import snippet_tasks

    settings = _settings(mode, clock, jobs)
    names = [paths] if isinstance(paths, str | os.PathLike) else paths
    return _records(snippet_tasks(settings, names), settings, on_record)


def measure_blocks(
    blocks: "Block | bytes | Iterable[Block | bytes]",
    *,
    clock: str = "auto",
    jobs: int | None = None,
    on_record: OnRecord | None = None,
) -> list[Record]:
    """Measure basic blocks in steady state. Each block that has code gets one record, in order."""
    from exegesis.measure.blocks.task import MODE, BlockTask
    from exegesis.source.binary.block import Block

    settings = _settings(MODE, clock, jobs)
    given = [blocks] if isinstance(blocks, Block | bytes) else blocks
    wanted = (Block(each) if isinstance(each, bytes) else each for each in given)
    return _records((BlockTask(block, settings) for block in wanted), settings, on_record)


def write_records(records: Iterable[Record], path: FileName) -> None:
    """Replace a file by these records, in the format of llvm-exegesis."""
    from exegesis.results.output import Output

    records = list(records)
    with Output(str(Path(path).absolute())) as output:
        output.write(records)
    # Output leaves a file alone until there is a record for it.
    if not records:
        Path(path).write_bytes(b"")


def stop_workers() -> None:
    """End the processes that are kept between calls. They also end with Python, and restart when needed."""
    from exegesis.measure import runner
    from exegesis.source.llvm_process import stop_assemblers

    runner.stop_workers()
    stop_assemblers()


def _settings(mode: str, clock: str, jobs: int | None, operand_pairs: bool = False) -> "Settings":
    from exegesis.measure.runner import ready
    from exegesis.measure.settings import CLOCKS, Settings

    for what, value, choices in (("mode", mode, MODES), ("clock", clock, CLOCKS)):
        if value not in choices:
            hint = nearest(str(value), choices) or f"; it is one of {', '.join(choices)}"
            raise ExegesisError(f"unknown {what} '{value}'{hint}")
    if jobs is not None and jobs < 1:
        raise ExegesisError(f"jobs must be at least 1, not {jobs}")
    return ready(Settings(mode, clock, operand_pairs=operand_pairs), jobs)


def _pieces(code: Code | Iterable[Code] | None) -> Iterable[Code]:
    if isinstance(code, bytearray | memoryview):
        return [bytes(code)]
    return [code] if isinstance(code, Code) else () if code is None else code


def _generated(tasks: Iterable["OpcodeTask"], generator: SnippetGenerator) -> Iterator["Task"]:
    from exegesis.generate.safety import refusal

    for task in tasks:
        opcode = opcode_named(task.name)
        if refusal(opcode, task.settings.target.features):
            yield task
            continue
        for number, code in enumerate(_pieces(generator(opcode)), 1):
            yield _task(code, opcode.name + f" ({number})" * (number > 1), task.settings)


def _task(code: Code, name: str | None, settings: "Settings") -> "Task":
    from exegesis.measure.snippets.task import SnippetTask, task_for
    from exegesis.source.machine_code import snippet_from_code
    from exegesis.source.suite import benchmark_from_text

    if isinstance(code, str):
        return task_for(benchmark_from_text(code, name), settings)
    if not isinstance(code, Code):
        raise TypeError(f"code is assembly text, bytes or a Snippet, not {type(code).__name__}")
    snippet = snippet_from_code(code) if isinstance(code, bytes) else code
    return SnippetTask(name or snippet.code.hex(), snippet, settings, "<code>")


def _records(tasks: Iterable["Task"], settings: "Settings", on_record: OnRecord | None) -> list[Record]:
    from exegesis.measure.runner import run_tasks

    records = []
    with contextlib.closing(run_tasks(tasks, settings)) as outcomes:
        for outcome in outcomes:
            for record in outcome.records:
                records.append(record)
                if on_record:
                    on_record(record)
    return records

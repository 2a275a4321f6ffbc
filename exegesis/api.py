"""The measuring functions of the Python API. They take the same road as the commands."""

import contextlib
from collections.abc import Callable, Iterable

from exegesis.errors import ExegesisError, nearest
from exegesis.isa.names import search_opcodes
from exegesis.isa.opcode import Opcode
from exegesis.measure.runner import choose_cpus, run_tasks
from exegesis.measure.selection import tasks_for_patterns
from exegesis.measure.settings import CLOCKS, Settings, resolve
from exegesis.results.record import MODES, Record
from exegesis.run.pool import Task

OnRecord = Callable[[Record], object]


def find_opcodes(pattern: str) -> list[Opcode]:
    """The opcodes that an LLVM name, a mnemonic, a glob or an extension stands for."""
    return search_opcodes(pattern)


def measure_opcodes(
    patterns: str | Opcode | Iterable[str | Opcode],
    *,
    mode: str = "latency",
    operand_pairs: bool = False,
    clock: str = "auto",
    jobs: int | None = None,
    on_record: OnRecord | None = None,
) -> list[Record]:
    """Measure opcodes, given by LLVM name, mnemonic or glob, or as `find_opcodes` returns them.

    An opcode that is named singly and cannot run gets a record with an error; a pattern passes over it.
    """
    settings = _settings(mode, clock, jobs, operand_pairs)
    wanted = [patterns] if isinstance(patterns, str | Opcode) else patterns
    names = [pattern.name if isinstance(pattern, Opcode) else pattern for pattern in wanted]
    return _records(tasks_for_patterns(names, settings), settings, on_record)


def _settings(mode: str, clock: str, jobs: int | None, operand_pairs: bool = False) -> Settings:
    for what, value, choices in (("mode", mode, MODES), ("clock", clock, CLOCKS)):
        if value not in choices:
            hint = nearest(str(value), choices) or f"; it is one of {', '.join(choices)}"
            raise ExegesisError(f"unknown {what} '{value}'{hint}")
    if jobs is not None and jobs < 1:
        raise ExegesisError(f"jobs must be at least 1, not {jobs}")
    settings = resolve(Settings(mode, clock, operand_pairs=operand_pairs))
    return settings._replace(cpus=choose_cpus(jobs))


def _records(tasks: Iterable[Task], settings: Settings, on_record: OnRecord | None) -> list[Record]:
    records = []
    with contextlib.closing(run_tasks(tasks, settings)) as outcomes:
        for outcome in outcomes:
            for record in outcome.records:
                records.append(record)
                if on_record:
                    on_record(record)
    return records

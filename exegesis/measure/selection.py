"""From the user's names and indexes to the tasks that measure them."""

from collections.abc import Iterable

from exegesis.errors import ExegesisError
from exegesis.isa.names import current_name, find_opcodes, spelt_condition
from exegesis.isa.table import opcode_at, opcode_names
from exegesis.measure.settings import Settings
from exegesis.measure.sweep import OpcodeTask

ALL_OPCODES = -1


def tasks_for_patterns(patterns: Iterable[str], settings: Settings) -> list[OpcodeTask]:
    """A name gets a record whatever happens. A pattern that finds many is a sweep over what can run."""
    tasks = []
    for pattern in patterns:
        found = find_opcodes(pattern)
        condition = None if current_name(pattern) else spelt_condition(pattern)
        tasks += [OpcodeTask(opcode.name, settings, len(found) == 1, condition=condition) for opcode in found]
    return tasks


def tasks_for_index(index: int, settings: Settings) -> list[OpcodeTask]:
    names = opcode_names()
    if index == ALL_OPCODES:
        return [OpcodeTask(name, settings, named=False) for name in names]
    if not 0 < index < len(names):
        raise ExegesisError(f"-opcode-index must be from 1 to {len(names) - 1}, or -1 for all opcodes")
    return [OpcodeTask(opcode_at(index).name, settings)]

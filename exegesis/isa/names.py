"""Finds opcodes by what people call them."""

from exegesis.errors import ExegesisError, nearest
from exegesis.isa.table import is_opcode_name, opcode_names


def current_name(name: str) -> str | None:
    return name if is_opcode_name(name) else None


def unknown_opcode(name: str) -> ExegesisError:
    return ExegesisError(f"unknown opcode '{name}'{nearest(name, opcode_names())}")

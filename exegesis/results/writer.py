"""Writes a record in the layout of llvm-exegesis 22, which scripts match line by line."""

import math
import re
from collections.abc import Sequence

from exegesis.results.record import Measurement, Record

_PLAIN_TEXT = re.compile(r"[A-Za-z][A-Za-z0-9_^., -]*(?<! )")
_PLAIN_WORD = re.compile(r"[A-Za-z][A-Za-z0-9_.-]*")
# Unquoted, some YAML reader takes each of these for a boolean, a null or a number.
_TYPED_WORDS = frozenset({"true", "false", "yes", "no", "on", "off", "y", "n", "null", "inf", "nan"})
_HEX_LIKE_A_NUMBER = re.compile(r"[0-9]*(E[0-9]+)?")
_SHORT_ESCAPES = {"\n": "\\n", "\r": "\\r", "\t": "\\t", '"': '\\"', "\\": "\\\\"}


def format_record(record: Record) -> str:
    """Return one YAML document, from '---' to '...' and a newline. It is pure ASCII."""
    snippet = record.assembled_snippet.hex().upper()
    return (
        "---\n"
        f"mode:            {record.mode}\n"
        "key:\n"
        f"{_list('  instructions:', [_quoted(text) for text in record.instructions])}"
        f"  config:          {_scalar(record.config)}\n"
        f"{_list('  register_initial_values:', [_quoted(text) for text in record.register_initial_values])}"
        f"cpu_name:        {_scalar(record.cpu_name)}\n"
        f"llvm_triple:     {_scalar(record.llvm_triple)}\n"
        f"min_instructions: {record.min_instructions}\n"
        f"{_list('measurements:', [_measurement(entry) for entry in record.measurements])}"
        f"error:           {_scalar(record.error)}\n"
        f"info:            {_scalar(record.info)}\n"
        f"assembled_snippet: {_quoted(snippet) if _HEX_LIKE_A_NUMBER.fullmatch(snippet) else snippet}\n"
        "...\n"
    )


def _list(heading: str, items: Sequence[str]) -> str:
    indent = "  " if heading.startswith(" ") else ""
    if not items:
        return f"{heading.ljust(len(indent) + 16)} []\n"
    bullet = f"\n{indent}  - "
    return f"{heading}{bullet}{bullet.join(items)}\n"


def _measurement(entry: Measurement) -> str:
    fields = f"key: {_scalar(entry.key, _PLAIN_WORD)}, value: {_number(entry.value)}"
    if entry.per_snippet_value is not None:
        fields += f", per_snippet_value: {_number(entry.per_snippet_value)}"
    counters = ", ".join(
        f"{_scalar(name, _PLAIN_WORD)}: {count}" for name, count in entry.validation_counters.items()
    )
    return f"{{ {fields}, validation_counters: {f'{{ {counters} }}' if counters else '{}'} }}"


def _number(value: float) -> str:
    if not math.isfinite(value):
        raise ValueError(f"a record cannot hold the measurement {value}")
    text = f"{value:g}"
    # PyYAML reads 1e-05 as a string, but 1.0e-05 as a number.
    return text.replace("e", ".0e") if "." not in text else text


def _scalar(text: str, plain: re.Pattern[str] = _PLAIN_TEXT) -> str:
    return text if plain.fullmatch(text) and text.lower() not in _TYPED_WORDS else _quoted(text)


def _quoted(text: str) -> str:
    if text.isascii() and text.isprintable():
        return "'" + text.replace("'", "''") + "'"
    return '"' + "".join(map(_escaped, text)) + '"'


def _escaped(character: str) -> str:
    if character in _SHORT_ESCAPES:
        return _SHORT_ESCAPES[character]
    if " " <= character <= "~":
        return character
    if "\ud800" <= character <= "\udfff":  # An undecodable byte of a file name: YAML cannot hold it.
        return "\\uFFFD"
    code = ord(character)
    return f"\\u{code:04X}" if code <= 0xFFFF else f"\\U{code:08X}"

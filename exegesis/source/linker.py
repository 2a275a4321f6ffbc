"""Takes the code and data out of the assembler's object, and resolves the references between them.

It reads only what LLVM has just written. Importing an ELF library would take longer than the measurement.
"""

import struct
from typing import NamedTuple

from exegesis.errors import ExegesisError
from exegesis.snippet import SECTIONS_ADDRESS

LARGEST_CODE = 1 << 20
LARGEST_DATA = 8 << 20

_SECTION, _SYMBOL, _RELOCATION = map(struct.Struct, ("<IIQQQQIIQQ", "<IBBHQQ", "<QIIq"))
_PROGBITS, _RELA, _NOBITS = 1, 4, 8
_ALLOCATED, _EXECUTABLE = 2, 4
_UNDEFINED, _ABSOLUTE = 0, 0xFFF1
# By R_X86_64 number: the field's format, and whether it is relative to its own address.
_FIELDS = {1: ("<Q", False), 2: ("<i", True), 4: ("<i", True), 10: ("<I", False), 11: ("<i", False)}


class Linked(NamedTuple):
    code: bytes
    # As in Snippet.
    fixups: tuple[int, ...]
    # The data sections, which belong at SECTIONS_ADDRESS.
    data: bytes
    # What the code asks for with .align and its kin.
    alignment: int


class SymbolError(ExegesisError):
    def __init__(self, message: str, symbol: str) -> None:
        super().__init__(message)
        self.symbol = symbol


class _Section(NamedTuple):
    name: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


def link(elf: bytes) -> Linked:
    [table], (count, names) = struct.unpack_from("<Q", elf, 0x28), struct.unpack_from("<HH", elf, 0x3C)
    if not count:
        raise ExegesisError("it has too many sections")
    sections = [_Section(*_SECTION.unpack_from(elf, table + at * _SECTION.size)) for at in range(count)]

    def contents(section: _Section) -> bytes:
        return bytes(section.size) if section.type == _NOBITS else elf[section.offset :][: section.size]

    def name_at(offset: int) -> str:
        start = sections[names].offset + offset
        return elf[start : elf.index(0, start)].decode(errors="replace")

    text, starts = _lay_out(sections)
    images = {index: bytearray(contents(sections[index])) for index in starts}
    fixups = []
    for relocations in (section for section in sections if section.type == _RELA and section.info in starts):
        home = relocations.info
        for offset, kind, symbol, addend in _RELOCATION.iter_unpack(contents(relocations)):
            at = sections[relocations.link].offset + symbol * _SYMBOL.size
            name_offset, _, _, target, value, _ = _SYMBOL.unpack_from(elf, at)
            name = name_at(name_offset)
            if symbol and target == _UNDEFINED:
                raise SymbolError(f"undefined symbol '{name}'", name)
            packing, is_relative = _FIELDS.get(kind, ("", False))
            if target == text and not (is_relative and home == text):
                raise SymbolError(
                    "a label in the code has no fixed address, because the code is repeated; "
                    "reach it relative to RIP",
                    name,
                )
            if not packing or target not in (*starts, _UNDEFINED, _ABSOLUTE):
                raise SymbolError(f"this kind of reference to '{name}' needs a real linker", name)
            address = starts.get(target, 0) + value + addend - is_relative * (starts[home] + offset)
            try:
                struct.pack_into(packing, images[home], offset, address)
            except struct.error:
                raise SymbolError(f"the address {address:#x} does not fit its field", name) from None
            if is_relative and home == text != target:
                fixups.append(offset)

    code = images.pop(text)
    data = bytearray()
    for index, image in images.items():
        data += bytes(starts[index] - SECTIONS_ADDRESS - len(data)) + image
    return Linked(bytes(code), tuple(fixups), bytes(data), sections[text].alignment)


def _lay_out(sections: list[_Section]) -> tuple[int, dict[int, int]]:
    """The index of the section with the code, and each section's address. The code is at 0."""
    starts = {}
    code = []
    free = SECTIONS_ADDRESS
    for index, section in enumerate(sections):
        if section.type not in (_PROGBITS, _NOBITS) or not section.flags & _ALLOCATED:
            continue
        if not section.flags & _EXECUTABLE:
            starts[index] = free + -free % max(1, section.alignment)
            free = starts[index] + section.size
        elif section.size:
            code.append(index)
    if len(code) != 1:
        raise ExegesisError("its code is in several sections" if code else "it holds no instructions")
    if sections[code[0]].size > LARGEST_CODE or free - SECTIONS_ADDRESS > LARGEST_DATA:
        raise ExegesisError(
            f"it has over {LARGEST_CODE >> 20} MiB of code or {LARGEST_DATA >> 20} MiB of data"
        )
    return code[0], starts | {code[0]: 0}

"""Reads the start of an encoded instruction, up to its opcode byte."""

from typing import NamedTuple

from exegesis.isa.encoder import ADDRESS_SIZE_PREFIX, SEGMENT_PREFIXES

OPERAND_SIZE_PREFIX, LOCK, REPNE, REP = 0x66, 0xF0, 0xF2, 0xF3
_SEGMENTS = {byte: name for name, byte in SEGMENT_PREFIXES.items()}
_LEGACY = frozenset((OPERAND_SIZE_PREFIX, ADDRESS_SIZE_PREFIX, LOCK, REPNE, REP, *_SEGMENTS))
_VEX2, _VEX3, _XOP, _EVEX, _REX2 = 0xC5, 0xC4, 0x8F, 0x62, 0xD5
_ESCAPED_MAPS = {0x38: 2, 0x3A: 3}


class Head(NamedTuple):
    """The fields of the prefixes. Those that the encoding inverts are turned back."""

    legacy: bytes  # in the order found
    space: str
    map: int
    w: int = 0
    high_reg: int = 0  # the high bits of register numbers: 0, 8, 16 or 24
    high_index: int = 0
    high_base: int = 0
    rex: int = 0  # 1 for REX, 2 for REX2
    pp: int = 0
    length: int = 0
    vvvv: int = 0  # five bits in EVEX
    evex_last: int = 0  # the last byte of EVEX, as it stands


def segment_of(legacy: bytes) -> str | None:
    """FS and GS win over the other four, which have no effect in 64-bit mode."""
    named = [_SEGMENTS[byte] for byte in legacy if byte in _SEGMENTS]
    return max(reversed(named), key=lambda name: name in ("FS", "GS"), default=None)


def read_head(code: bytes) -> tuple[Head, int]:
    """Return the prefixes and the position of the opcode byte. IndexError if `code` ends first."""
    at = rex = 0
    legacy = b""
    while (byte := code[at]) in _LEGACY or byte & 0xF0 == 0x40:
        at += 1
        if byte in _LEGACY:
            legacy += byte.to_bytes()
            rex = 0  # REX counts only as the last prefix
        else:
            rex = byte

    if byte in (_VEX2, _VEX3, _EVEX, _REX2) or (byte == _XOP and code[at + 1] & 0x1F >= 8):
        if rex or (byte != _REX2 and legacy.translate(None, bytes((ADDRESS_SIZE_PREFIX, *_SEGMENTS)))):
            raise ValueError("it has a prefix that cannot stand before VEX, EVEX or REX2")
        return _read_extended(legacy, code, at)

    opcode_map = 0
    if byte == 0x0F:
        opcode_map = _ESCAPED_MAPS.get(code[at + 1], 1)
        at += 1 if opcode_map == 1 else 2
    high_bits = (rex & 4) << 1, (rex & 2) << 2, (rex & 1) << 3
    return Head(legacy, "legacy", opcode_map, rex >> 3 & 1, *high_bits, rex >> 6), at


def _read_extended(legacy: bytes, code: bytes, at: int) -> tuple[Head, int]:
    kind, first = code[at], code[at + 1]
    if kind == _REX2:
        reg, index = (first & 4) << 1 | first >> 2 & 16, (first & 2) << 2 | first >> 1 & 16
        base = (first & 1) << 3 | first & 16
        return Head(legacy, "legacy", first >> 7, first >> 3 & 1, reg, index, base, rex=2), at + 2

    reg, index, base = ~first >> 4 & 8, ~first >> 3 & 8, ~first >> 2 & 8
    if kind == _VEX2:
        return Head(legacy, "vex", 1, 0, reg, 0, 0, 1, first & 3, first >> 2 & 1, ~first >> 3 & 15), at + 2
    second = code[at + 2]
    w, vvvv, pp = second >> 7, ~second >> 3 & 15, second & 3
    if kind != _EVEX:
        space = "vex" if kind == _VEX3 else "xop"
        return Head(legacy, space, first & 31, w, reg, index, base, 1, pp, second >> 2 & 1, vvvv), at + 3
    last = code[at + 3]
    reg, index, base = reg | ~first & 16, index | (~second & 4) << 2, base | (first & 8) << 1
    vvvv |= (~last & 8) << 1
    return Head(legacy, "evex", first & 7, w, reg, index, base, 1, pp, last >> 5 & 3, vvvv, last), at + 4

"""Turns an instruction into the bytes that LLVM's encoder gives for it, in 64-bit mode."""

from typing import Any

from exegesis.errors import ExegesisError
from exegesis.isa.instruction import Instruction
from exegesis.isa.opcode import Encoding
from exegesis.isa.registers import HIGH_BYTES, REGISTERS, Register

SEGMENT_PREFIXES = {"ES": 0x26, "CS": 0x2E, "SS": 0x36, "DS": 0x3E, "FS": 0x64, "GS": 0x65}
ADDRESS_SIZE_PREFIX = 0x67

# A register's code is its five-bit number, and these marks.
_NEEDS_REX, _FORBIDS_REX, _VECTOR, _SHORT = 0x20, 0x40, 0x80, 0x100

_ESCAPES = (b"", b"\x0f", b"\x0f\x38", b"\x0f\x3a")
_SCALES = {1: 0x00, 2: 0x40, 4: 0x80, 8: 0xC0}
_INDEX_ABSENT = _SIB_FOLLOWS = 4
_BASE_ABSENT = 5


class EncodingError(ExegesisError):
    """The instruction has no encoding with these operands."""


def _code(register: Register) -> int:
    return (
        register.number
        | _NEEDS_REX * (register.name in ("SPL", "BPL", "SIL", "DIL"))
        | _FORBIDS_REX * (register.name in HIGH_BYTES)
        | _VECTOR * (register.file == "vector")
        | _SHORT * (register.bits == 32)
    )


_CODES = {name: _code(register) for name, register in REGISTERS.items()}


def encode(instruction: Instruction) -> bytes:
    """Return the instruction's bytes. Registers are trusted to be of their operands' classes."""
    try:
        return _encode(instruction.opcode.encoding, instruction.operands)
    except (ValueError, OverflowError) as error:
        raise EncodingError(f"cannot encode '{instruction}': {error}") from None
    except (LookupError, TypeError, AttributeError):
        raise EncodingError(f"cannot encode '{instruction}': the operands do not suit the opcode") from None


def _encode(encoding: Encoding, values: tuple[Any, ...]) -> bytes:
    reg_at, rm_at, address_at, vvvv_at, _, added_at, high_at, _, _, pointers, immediates = encoding.layout
    byte, modrm = encoding.byte, encoding.modrm
    if byte is None:
        raise ValueError("it is a pseudo-instruction")

    reg = 0 if reg_at is None else _CODES[values[reg_at]]
    vvvv = 0 if vvvv_at is None else _CODES[values[vvvv_at]]
    rm = index = 0
    head = tail = b""
    if modrm is not None:
        modrm |= (reg & 7) << 3
        if address_at is not None:
            head, tail, rm, index = _address(encoding, modrm, *values[address_at : address_at + 5])
        else:
            rm = 0 if rm_at is None else _CODES[values[rm_at]]
            tail = (modrm | rm & 7).to_bytes()
    elif pointers:
        head = _pointer_prefixes(encoding, [values[position] for position in pointers])

    if added_at is not None:
        if isinstance(values[added_at], str):
            rm = _CODES[values[added_at]]
            byte += rm & 7
        else:
            byte += _nibble(values[added_at])

    if high_at is not None:
        low = _nibble(values[immediates[0][0]]) if immediates else 0
        tail += (_nibble(_CODES[values[high_at]] & 31) << 4 | low).to_bytes()
    else:
        for position, size in immediates:
            value = values[position]
            tail += value.to_bytes(size, "little", signed=value < 0 or encoding.extends_sign)

    if encoding.space == "legacy":
        extension = _rex_and_escape(encoding, reg, rm, index)
    elif encoding.space == "evex":
        extension = _evex(encoding, values, reg, rm, index, vvvv)
    else:
        extension = _vex(encoding, reg, rm, index, vvvv)
    return b"%b%b%b%c%b%b" % (head, encoding.prefixes, extension, byte, tail, encoding.suffix)


def _nibble(value: int) -> int:
    if not 0 <= value < 16:
        raise ValueError(f"{value} does not fit in four bits")
    return value


def _address(
    encoding: Encoding,
    modrm: int,
    base_name: str | None,
    scale: int,
    index_name: str | None,
    disp: int,
    segment: str | None,
) -> tuple[bytes, bytes, int, int]:
    """Return the prefixes, the bytes from ModRM to the displacement, and the codes of base and index."""
    base = _CODES[base_name] if base_name else 0
    index = _CODES[index_name] if index_name else _INDEX_ABSENT
    if index_name in ("RSP", "ESP", "RIP", "EIP"):
        raise ValueError(f"{index_name} cannot be an index")
    head = SEGMENT_PREFIXES[segment].to_bytes() if segment else b""
    if (base | index) & _SHORT or encoding.short_address:
        head += ADDRESS_SIZE_PREFIX.to_bytes()

    if base_name in ("RIP", "EIP"):
        if index_name or encoding.needs_sib:
            raise ValueError(f"this address cannot be relative to {base_name}")
        return head, b"%c%b" % (modrm | _BASE_ABSENT, disp.to_bytes(4, "little", signed=True)), 0, 0

    low_base = base & 7
    if base_name is None:
        low_base, offset = _BASE_ABSENT, disp.to_bytes(4, "little", signed=True)
    elif disp == 0 and low_base != _BASE_ABSENT:
        offset = b""
    elif disp % encoding.disp_scale == 0 and -128 <= (units := disp // encoding.disp_scale) < 128:
        modrm |= 0x40
        offset = units.to_bytes(signed=True)
    else:
        modrm |= 0x80
        offset = disp.to_bytes(4, "little", signed=True)

    if index_name or base_name is None or low_base == _SIB_FOLLOWS or encoding.needs_sib:
        sib = _SCALES[scale] | (index & 7) << 3 | low_base
        return head, b"%c%c%b" % (modrm | _SIB_FOLLOWS, sib, offset), base, index
    return head, b"%c%b" % (modrm | low_base, offset), base, 0


def _pointer_prefixes(encoding: Encoding, pointers: list[Any]) -> bytes:
    """Return the prefixes of a string or moffs instruction, whose memory operand has no ModRM."""
    first, last = pointers[0], pointers[-1]
    head = ADDRESS_SIZE_PREFIX.to_bytes() if encoding.short_address or first in ("ESI", "EDI") else b""
    is_default = last == "DS" and isinstance(first, str)  # LLVM leaves it out for strings only
    if last in SEGMENT_PREFIXES and not is_default:
        head += SEGMENT_PREFIXES[last].to_bytes()
    return head


def _rex_and_escape(encoding: Encoding, reg: int, rm: int, index: int) -> bytes:
    rex = encoding.w << 3 | (reg & 8) >> 1 | (index & 8) >> 2 | (rm & 8) >> 3
    used = reg | rm | index
    if not (rex or used & (16 | _NEEDS_REX) or encoding.needs_rex2):
        return _ESCAPES[encoding.map]
    if used & _FORBIDS_REX:
        raise ValueError("AH, BH, CH and DH cannot be used with a REX prefix")
    if not (used & 16 or encoding.needs_rex2):
        return b"%c%b" % (0x40 | rex, _ESCAPES[encoding.map])
    if encoding.map > 1 or encoding.suffix or any(code & 16 and code & _VECTOR for code in (reg, rm)):
        raise ValueError("this register needs an EVEX form of the opcode")
    return b"\xd5%c" % (encoding.map << 7 | (reg & 16) << 2 | (index & 16) << 1 | rm & 16 | rex)


def _vex(encoding: Encoding, reg: int, rm: int, index: int, vvvv: int) -> bytes:
    if (reg | rm | index | vvvv) & 16:
        raise ValueError("registers 16 to 31 need an EVEX form of the opcode")
    last = (~vvvv & 15) << 3 | encoding.length << 2 | encoding.pp
    if encoding.map == 1 and not (encoding.w or (rm | index) & 8):
        return b"\xc5%c" % ((~reg & 8) << 4 | last)
    first = (~reg & 8) << 4 | (~index & 8) << 3 | (~rm & 8) << 2 | encoding.map
    return b"%c%c%c" % (0xC4 if encoding.space == "vex" else 0x8F, first, encoding.w << 7 | last)


def _evex(encoding: Encoding, values: tuple[Any, ...], reg: int, rm: int, index: int, vvvv: int) -> bytes:
    if (reg | rm | vvvv) & _FORBIDS_REX:
        raise ValueError("AH, BH, CH and DH cannot be used with an EVEX prefix")
    # The fifth bit of a vector register borrows a field that the form leaves free. APX added new ones.
    if rm & _VECTOR:
        rm, index = rm & 15, (rm & 16) >> 1
    elif index & _VECTOR:
        index, vvvv = index & 15, vvvv | index & 16

    layout = encoding.layout
    length = encoding.length if layout.rounding is None else values[layout.rounding] & 3
    last = encoding.evex_bits | length << 5
    if layout.default_flags is None:
        last |= (~vvvv & 16) >> 1
    else:
        vvvv = ~_nibble(values[layout.default_flags])
        last |= _nibble(values[layout.default_flags + 1])
    if layout.mask is not None:
        last |= _CODES[values[layout.mask]] & 7

    first = (~reg & 8) << 4 | (~index & 8) << 3 | (~rm & 8) << 2 | ~reg & 16 | (rm & 16) >> 1 | encoding.map
    u = 0 if encoding.clears_u or index & 16 else 4
    return b"\x62%c%c%c" % (first, encoding.w << 7 | (~vvvv & 15) << 3 | u | encoding.pp, last)

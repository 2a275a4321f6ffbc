"""Turns 64-bit machine code into instructions, named as LLVM's disassembler names them.

It differs from LLVM in keeping LOCK, REP and NOTRACK visible. Where an opcode includes the prefix
(LOCK_ADD32mr, REP_MOVSB_64) that is used; otherwise the prefix is an instruction of its own.
"""

from functools import cache

from exegesis.errors import ExegesisError
from exegesis.isa.encoder import ADDRESS_SIZE_PREFIX
from exegesis.isa.instruction import Instruction, Value
from exegesis.isa.matching import Match, candidates, match
from exegesis.isa.opcode import Opcode, Operand
from exegesis.isa.prefixes import LOCK, REP, REPNE, Head, read_head
from exegesis.isa.registers import HIGH_BYTES, REGISTERS, register_class
from exegesis.isa.table import opcode

LONGEST_INSTRUCTION = 15
_PREFIX_OPCODES = {LOCK: "LOCK_PREFIX", REP: "REP_PREFIX", REPNE: "REPNE_PREFIX"}


class DecodingError(ExegesisError):
    """The bytes are no instruction that LLVM 22 knows."""


def decode(code: bytes, offset: int = 0) -> tuple[Instruction, int]:
    """Return the instruction at `offset`, and its length.

    A LOCK or REP prefix that needs an instruction of its own is returned alone if it is the first byte.
    Behind another prefix it cannot be split off, so it is added to the opcode's traits, text and encoding.
    """
    instruction, length, extra_prefixes = _decode_at(code, offset)
    if not extra_prefixes:
        return instruction, length
    if code[offset] in extra_prefixes:
        return _prefix_instruction(code[offset]), 1
    return instruction._replace(opcode=_with_prefixes(instruction.opcode, extra_prefixes)), length


def decode_all(code: bytes) -> list[Instruction]:
    """Return all the instructions in `code`. Every opcode is the table's own."""
    instructions: list[Instruction] = []
    offset = 0
    while offset < len(code):
        instruction, length, extra_prefixes = _decode_at(code, offset)
        instructions += [*map(_prefix_instruction, extra_prefixes), instruction]
        offset += length
    return instructions


def _prefix_instruction(byte: int) -> Instruction:
    return Instruction(opcode(_PREFIX_OPCODES[byte]), ())


def _with_prefixes(plain: Opcode, prefixes: bytes) -> Opcode:
    words = [opcode(_PREFIX_OPCODES[byte]).mnemonic for byte in prefixes]
    return plain._replace(
        traits=plain.traits | {"lock" if byte == LOCK else "rep" for byte in prefixes},
        encoding=plain.encoding._replace(prefixes=prefixes + plain.encoding.prefixes),
        syntax=" ".join([*words, plain.syntax]),
    )


def _decode_at(code: bytes, offset: int) -> tuple[Instruction, int, bytes]:
    window = bytes(code[offset : offset + LONGEST_INSTRUCTION])
    try:
        return _decode(window)
    except IndexError:
        reason = (
            "the code ends inside it" if len(window) < LONGEST_INSTRUCTION else "it is over 15 bytes long"
        )
    except KeyError:
        reason = "it names a register that does not exist"
    except ValueError as error:
        reason = str(error)
    raise DecodingError(f"cannot decode the instruction at offset {offset:#x} ({window.hex(' ')}): {reason}")


def _matched(found: Match | None) -> Match:
    if found is None:
        raise ValueError("no opcode has this encoding")
    return found


def _decode(code: bytes) -> tuple[Instruction, int, bytes]:
    head, at = read_head(code)
    byte = code[at]
    at += 1
    modrm = shape = 0
    forms = candidates(head.space, head.map, byte)
    if forms and forms[0].encoding.modrm is not None:
        modrm = code[at]
        shape = modrm if modrm >= 0xC0 else modrm & 0x38  # the address does not choose the opcode
        at += 1
    # Without the register numbers, most instructions find their opcode in the cache.
    legacy, space, opcode_map, w, _, index, base, rex, pp, length, _, evex_last = head
    selector = Head(legacy, space, opcode_map, w, 0, index & 16, base, rex, pp, length, 0, evex_last)
    form, extra_prefixes, segment = _matched(match(selector, byte, shape))

    address: list[Value] = []
    if form.encoding.layout.address is not None:
        address, at = _read_address(form, head, modrm, code, at)
    if form.encoding.suffix:
        form = _matched(match(selector, byte, shape, code[at].to_bytes())).opcode
        at += 1

    layout = form.encoding.layout
    values: list[Value] = [None] * len(form.operands)
    if layout.address is not None:
        values[layout.address : layout.address + 5] = *address, segment
    for position in layout.pointers:
        values[position] = _pointer(form.operands[position], head, segment)
    _read_fields(form, head, byte, modrm, values)
    at = _read_immediates(form, code, at, values)
    for position, tied_to in _ties(form):
        values[position] = values[tied_to]
    return Instruction(form, tuple(values)), at, extra_prefixes


@cache
def _ties(form: Opcode) -> list[tuple[int, int]]:
    """Return (copy, original). The encoding fills the def, except for a gather's or scatter's mask."""
    ties = [(at, operand.tied_to) for at, operand in enumerate(form.operands) if operand.tied_to is not None]
    return [(tie, at) if at == form.encoding.layout.mask else (at, tie) for at, tie in ties]


@cache
def _by_number(reg_class: str, has_rex: bool = True) -> dict[int, str]:
    members = [REGISTERS[name] for name in register_class(reg_class) if name not in ("RIP", *HIGH_BYTES)]
    names = {register.number: register.name for register in members}
    if reg_class == "GR8" and not has_rex:
        names |= {REGISTERS[name].number: name for name in HIGH_BYTES}
    if reg_class.endswith("PAIR"):
        names |= {number + 1: name for number, name in names.items()}
    if members[0].file in ("mmx", "x87", "segment"):  # these ignore REX
        names |= {number + 8: name for number, name in names.items()}
    return names


def _read_fields(form: Opcode, head: Head, byte: int, modrm: int, values: list[Value]) -> None:
    """Fill in the operands that the prefixes, the opcode byte and ModRM hold."""
    operands, layout = form.operands, form.encoding.layout

    def put(position: int, number: int) -> None:
        values[position] = _by_number(operands[position].reg_class, head.rex > 0)[number]

    if layout.reg is not None:
        put(layout.reg, head.high_reg | modrm >> 3 & 7)
    if layout.rm is not None:
        if head.space == "evex" and not _is_general(operands[layout.rm]):
            put(layout.rm, (head.high_index & 8) << 1 | head.high_base & 8 | modrm & 7)
        else:
            put(layout.rm, head.high_base | modrm & 7)
    if layout.in_opcode is not None:
        if operands[layout.in_opcode].kind == "cond":
            values[layout.in_opcode] = byte & 15
        else:
            put(layout.in_opcode, head.high_base | byte & 7)
    if layout.vvvv is not None:
        put(layout.vvvv, head.vvvv)
    elif layout.default_flags is not None:
        values[layout.default_flags : layout.default_flags + 2] = ~head.vvvv & 15, head.evex_last & 15
    elif head.vvvv & 15:
        raise ValueError("it names a register that the opcode does not take")
    if layout.mask is not None:
        put(layout.mask, head.evex_last & 7)
    if layout.rounding is not None:
        values[layout.rounding] = head.length


def _is_general(operand: Operand) -> bool:
    return (operand.reg_class or "").startswith("GR")


def _number(code: bytes, at: int, size: int, signed: bool = True) -> int:
    if at + size > len(code):
        raise IndexError(at + size)
    return int.from_bytes(code[at : at + size], "little", signed=signed)


def _read_address(form: Opcode, head: Head, modrm: int, code: bytes, at: int) -> tuple[list[Value], int]:
    """Return base, scale, index and displacement, and the position after them."""
    is_short = ADDRESS_SIZE_PREFIX in head.legacy
    names = _by_number("GR32" if is_short else "GR64")
    index_operand = next(operand for operand in form.operands if operand.kind == "index")
    mod, low_base = modrm >> 6, modrm & 7
    scale, index = 1, None
    without_base: str | None = "EIP" if is_short else "RIP"
    if low_base == 4:
        sib = code[at]
        at += 1
        low_base, without_base = sib & 7, None
        number = head.high_index | sib >> 3 & 7
        if not _is_general(index_operand):
            scale, index = 1 << (sib >> 6), _by_number(index_operand.reg_class)[head.vvvv & 16 | number & 15]
        elif number != 4:
            scale, index = 1 << (sib >> 6), names[number]
    elif form.encoding.needs_sib or not _is_general(index_operand):
        raise ValueError("its address needs a SIB byte")

    if mod == 0 and low_base == 5:
        return [without_base, scale, index, _number(code, at, 4)], at + 4
    size = (0, 1, 4)[mod]
    disp = _number(code, at, size) * (form.encoding.disp_scale if size == 1 else 1)
    return [names[head.high_base | low_base], scale, index, disp], at + size


def _pointer(operand: Operand, head: Head, segment: str | None) -> str | None:
    width = "E" if ADDRESS_SIZE_PREFIX in head.legacy else "R"
    return {"source_index": f"{width}SI", "destination_index": f"{width}DI"}.get(operand.kind, segment)


def _is_signed(form: Opcode, operand: Operand) -> bool:
    """As in LLVM, an immediate of 16 or 32 bits is signed only if the instruction widens it."""
    if operand.kind == "rel" or operand.bits == 64:
        return True
    if operand.bits == 8:
        return "unsigned_immediate" not in form.traits
    return operand.kind == "imm" and operand.bits == 32 and (form.encoding.w == 1 or "stack" in form.traits)


def _read_immediates(form: Opcode, code: bytes, at: int, values: list[Value]) -> int:
    layout = form.encoding.layout
    if layout.in_immediate is not None:
        values[layout.in_immediate] = _by_number(form.operands[layout.in_immediate].reg_class)[code[at] >> 4]
        for position, _ in layout.immediates:
            values[position] = code[at] & 15
        return at + 1
    for position, size in layout.immediates:
        values[position] = _number(code, at, size, _is_signed(form, form.operands[position]))
        at += size
    return at

"""Writes instructions in Intel syntax, as LLVM prints them."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from exegesis.isa.instruction import Instruction
from exegesis.isa.opcode import CONDITION_NAMES, Opcode, Operand
from exegesis.isa.registers import REGISTERS, register_class, roots

ROUNDING_MODES = ("{rn-sae}", "{rd-sae}", "{ru-sae}", "{rz-sae}")
_DEFAULT_FLAGS = (("of", 8), ("sf", 4), ("zf", 2), ("cf", 1))
_APX_CONDITIONS = (*CONDITION_NAMES[:10], "t", "f", *CONDITION_NAMES[12:])  # CCMP has no parity test


class Predicates(NamedTuple):
    """A comparison whose immediate is spelt inside its mnemonic: `cmpps ..., 1` is `cmpltps ...`."""

    stem: str
    names: Mapping[int, str]


def _numbered(names: str) -> dict[int, str]:
    return {number: name for number, name in enumerate(names.split()) if name != "-"}


_SSE_PREDICATES = "eq lt le unord neq nlt nle ord"
_AVX_PREDICATES = (
    f"{_SSE_PREDICATES} eq_uq nge ngt false neq_oq ge gt true eq_os lt_oq le_oq unord_s"
    " neq_us nlt_uq nle_uq ord_s eq_us nge_uq ngt_uq false_os neq_os ge_oq gt_oq true_us"
)
_COMPARISONS = {
    stem + suffix: Predicates(stem, _numbered(names))
    for stem, suffixes, names in (
        ("cmp", "ps pd ss sd", _SSE_PREDICATES),
        ("vcmp", "ps pd ph ss sd sh bf16", _AVX_PREDICATES),
        ("vpcmp", "b w d q ub uw ud uq", "eq lt le - neq nlt nle"),
        ("vpcom", "b w d q ub uw ud uq", "lt le gt ge eq neq false true"),
    )
    for suffix in suffixes.split()
}


def predicate_spellings(mnemonic: str) -> dict[int, str]:
    """Return a comparison's mnemonics by the value of its immediate, and nothing for other mnemonics."""
    stem, names = _COMPARISONS.get(mnemonic, Predicates("", {}))
    return {number: stem + name + mnemonic.removeprefix(stem) for number, name in names.items()}


def _register_text(name: str) -> str:
    if name.startswith("ST"):
        return f"st({name[2]})"
    return (roots(name)[0] if name.startswith("K") else name).lower()


def _in_segment(segment: str | None, inside: object) -> str:
    return f"{segment.lower()}:[{inside}]" if segment else f"[{inside}]"


def _address_text(base: str | None, scale: int, index: str | None, disp: int, segment: str | None) -> str:
    terms = [base.lower()] if base else []
    if index:
        terms.append(index.lower() if scale == 1 and base else f"{scale}*{index.lower()}")
    if not terms:
        return _in_segment(segment, disp)
    offset = f" {'-' if disp < 0 else '+'} {abs(disp)}" if disp else ""
    return _in_segment(segment, " + ".join(terms) + offset)


def operand_texts(instruction: Instruction) -> list[str]:
    """Return the text of each operand. A memory reference stands at the position of its first part."""
    opcode = instruction.opcode
    values: tuple[Any, ...] = instruction.operands
    default_flags = opcode.encoding.layout.default_flags
    texts = []
    for position, (operand, value) in enumerate(zip(opcode.operands, values, strict=True)):
        match operand.kind:
            case "reg":
                text = _register_text(value) if value else "%noreg"
            case "base":
                text = _address_text(*values[position : position + 5])
            case "imm" if position == default_flags:
                text = "{dfv=" + ",".join(flag for flag, bit in _DEFAULT_FLAGS if value & bit) + "}"
            case "imm" if operand.bits <= 8 and "unsigned_immediate" in opcode.traits:
                text = str(value & 0xFF)
            case "imm" | "rel":
                text = str(value)
            case "cond":
                text = (CONDITION_NAMES if default_flags is None else _APX_CONDITIONS)[value & 15]
            case "rounding":
                text = ROUNDING_MODES[value & 3]
            case "moffs":
                text = _in_segment(values[position + 1], value)
            case "source_index":
                text = _in_segment(values[position + 1], value.lower())
            case "destination_index":
                text = _in_segment("ES", value.lower())
            case _:
                text = ""
        texts.append(text)
    return texts


def assembly(instruction: Instruction) -> str:
    """Return text such as 'add eax, ecx'. A pseudo-instruction has none, and keeps its record form."""
    opcode, values = instruction
    if not opcode.syntax:
        return str(instruction)
    try:
        text = opcode.syntax.format(*operand_texts(instruction))
    except (TypeError, AttributeError, ValueError):  # a record can hold a number where a register belongs
        return str(instruction)
    if opcode.mnemonic in _COMPARISONS and opcode.operands[-1].kind == "imm":
        stem, names = _COMPARISONS[opcode.mnemonic]
        if isinstance(values[-1], int) and values[-1] in names:
            return stem + names[values[-1]] + text.removeprefix(stem).rpartition(",")[0]
    return text


_GENERIC_TEXTS = {
    "base": "m",
    "cond": "cc",
    "rounding": "{er}",
    "moffs": "moffs",
    "source_index": "[rsi]",
    "destination_index": "[rdi]",
}
POINTER_BYTES = {
    "byte": 1,
    "word": 2,
    "dword": 4,
    "qword": 8,
    "tbyte": 10,
    "xmmword": 16,
    "ymmword": 32,
    "zmmword": 64,
}


@cache
def _class_text(reg_class: str) -> str:
    register = REGISTERS[register_class(reg_class)[0]]
    named = {"gpr": f"r{register.bits}", "mask": "k", "x87": "st(i)", "segment": "sreg"}
    return named.get(register.file, register.name.rstrip("0123456789").lower())


def _generic_text(operand: Operand) -> str:
    if operand.kind == "reg" and operand.reg_class:
        return _class_text(operand.reg_class)
    return _GENERIC_TEXTS.get(operand.kind, f"{operand.kind}{operand.bits}")


def signature(opcode: Opcode) -> str:
    """Return the opcode's general form, such as 'vaddps zmm {k}, zmm, m512'; '' for a pseudo-instruction."""
    texts = [_generic_text(operand) for operand in opcode.operands]
    layout = opcode.encoding.layout
    if layout.default_flags is not None:
        texts[layout.default_flags] = "{dfv}"
    if layout.address is not None:
        index_class = opcode.operands[layout.address + 2].reg_class or ""
        if index_class.startswith("VR"):
            texts[layout.address] = f"m[{_class_text(index_class)}]"
    text = opcode.syntax.format(*texts)
    return re.sub(r"(\w+) ptr (moffs|m)", lambda match: f"{match[2]}{8 * POINTER_BYTES[match[1]]}", text)

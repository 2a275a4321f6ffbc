"""Works out what an opcode takes its lanes to be, so that they can be given values that stay valid."""

import re

from exegesis.isa.opcode import Opcode

Element = tuple[str, int]  # kind, bits
UNKNOWN: Element = ("", 0)

# How mnemonics spell types.
TYPES: dict[str, Element] = {
    spelling: element
    for spellings, element in (
        ("ps ss psx", ("f32", 32)),
        ("pd sd", ("f64", 64)),
        ("ph sh phx", ("f16", 16)),
        ("bf16 bf16h bf16l", ("bf16", 16)),
        ("phh phl", ("f16", 16)),
        ("bf8 hf8 bf8s hf8s", ("", 8)),
        ("b ibs iubs", ("int", 8)),
        ("w uw", ("int", 16)),
        ("d dq udq pi dqs udqs", ("int", 32)),
        ("q qq uqq qqs uqqs", ("int", 64)),
        ("si usi sis usis", ("int", 0)),  # as wide as the operand
    )
    for spelling in spellings.split()
}
_TYPE = "|".join(sorted(TYPES, key=len, reverse=True))
CONVERSION = re.compile(rf"(?:[vt]?cvt|vbcst)(?:t|ne[eo]?|bias|row)?2?({_TYPE})2({_TYPE})")

# By mnemonic: (source, result) where neither iced's memory type nor the last letters tell both.
IRREGULAR = (
    (r"vdpbf16ps", ("bf16", "ps")),
    (r"vdpphps", ("ph", "ps")),
    (r"vpdpb[su]{2}ds?", ("b", "d")),
    (r"vpdpw[su]{2}ds?", ("w", "d")),
    (r"vmpsadbw", ("b", "w")),
    (r"vsm4.*", ("d", "d")),
    (r"vpmov(s|us)?q[bwd]", ("q", "q")),  # for these three, memory is the narrower result
    (r"vpmov(s|us)?d[bw]", ("d", "d")),
    (r"vpmov(s|us)?wb", ("w", "w")),
)

# Vector inputs that hold lane numbers or other integers, by mnemonic and the field that encodes them.
INTEGER_INPUTS = (
    (r"vpermp[sd]|vpermt2p[sd]", "vvvv"),
    (r"vpermilp[sd]|vfixupimm[ps][sd]", "rm"),
    (r"vpermi2p[sd]", "reg"),
)


def source_and_result(opcode: Opcode, memory_element: Element) -> tuple[Element, Element]:
    mnemonic = opcode.mnemonic
    if conversion := CONVERSION.fullmatch(mnemonic):
        return TYPES[conversion[1]], TYPES[conversion[2]]
    for pattern, (source, result) in IRREGULAR:
        if re.fullmatch(pattern, mnemonic):
            return TYPES[source], TYPES[result]

    classes = [operand.reg_class for operand in opcode.operands if operand.kind == "reg"]
    if any(name.startswith(("VR", "FR")) for name in classes):
        floating = re.fullmatch(r"(?!v?p(?!erm))\w+?([ps][sdh]|bf16)", mnemonic)
        integer = re.fullmatch(r"v?(?:p|mov)\w*([bwdq])", mnemonic)
        if floating:
            return TYPES[floating[1]], TYPES[floating[1]]
        if memory_element == UNKNOWN:
            return (TYPES[integer[1]] if integer else ("int", 0),) * 2
    elif memory_element == UNKNOWN and classes and classes[0].startswith(("GR", "VK")):
        return (("int", register_bits(opcode)),) * 2
    return memory_element, memory_element


def register_bits(opcode: Opcode) -> int:
    """Return the width of the last general register operand, or 0."""
    classes = (operand.reg_class for operand in reversed(opcode.operands) if operand.kind == "reg")
    return next((int(match[1]) for name in classes if (match := re.match(r"GR(\d+)", name))), 0)


def with_elements(opcode: Opcode, memory_element: Element) -> Opcode:
    """`memory_element` is the type that iced gives the memory form of the opcode."""
    (source, bits), (result, _) = source_and_result(opcode, memory_element)
    layout = opcode.encoding.layout
    integers = {
        getattr(layout, field) for name, field in INTEGER_INPUTS if re.fullmatch(name, opcode.mnemonic)
    }
    if not any(operand.kind == "imm" for operand in opcode.operands) or "fixup" in opcode.mnemonic:
        integers.discard(None)
    else:  # the immediate holds the lane numbers
        integers.clear()
    # A scalar conversion copies the other lanes of its result from its first source.
    copied = layout.vvvv if re.fullmatch(r"vcvt\w+2s[sdh]", opcode.mnemonic) else None

    def element(position, operand):
        reg_class = operand.reg_class or ""
        if operand.kind != "reg":
            return "int" if reg_class.startswith("VR") else ""
        is_result = operand.is_def or operand.tied_to is not None or position == copied
        if reg_class.startswith(("GR", "VK")) or (
            not operand.is_def and (position in integers or operand.tied_to in integers)
        ):
            return "int"
        if reg_class.startswith(("VR", "FR")):
            return result if is_result else source
        return ""

    return opcode._replace(
        operands=tuple(op._replace(element=element(at, op)) for at, op in enumerate(opcode.operands)),
        element=source,
        element_bits=bits or (8 * opcode.memory_bytes or register_bits(opcode) if source == "int" else 0),
    )

"""Reads LLVM's description of an opcode: its operands, and the encoding that its TSFlags stand for."""

from typing import NamedTuple

from exegesis.isa.opcode import ADDRESS_KINDS, Encoding, Layout, Opcode, Operand


class TargetFlags(NamedTuple):
    """The fields of LLVM 22's TSFlags. No installed header has them, so tests check them by their effect."""

    form: int
    operand_size: int  # 1 is 16 bits
    address_size: int  # 1, 2, 3 are 16, 32, 64 bits
    pp: int
    map: int
    w: int
    immediate: int
    lock: int
    rep: int
    space: int
    byte: int
    vvvv: int
    length_low: int
    mask: int
    zeroing: int
    length_high: int
    b: int
    disp_scale: int
    notrack: int
    explicit_prefix: int  # 1 is REX2
    no_flags: int
    two_conditions: int
    clears_u: int


# (first bit, width)
POSITIONS = TargetFlags(
    *(
        (0, 7),
        (7, 2),
        (9, 2),
        (11, 2),
        (13, 4),
        (17, 1),
        (18, 4),
        (25, 1),
        (26, 1),
        (29, 2),
        (31, 8),
        (39, 1),
    ),
    *((40, 1), (41, 1), (42, 1), (43, 1), (44, 1), (45, 3), (49, 1), (50, 2), (52, 1), (53, 1), (54, 1)),
)

SPACES = ("legacy", "vex", "xop", "evex")
MAPS = (0, 1, 2, 3, 8, 9, 10, 1, 4, 5, 6, 7)
MAP_3DNOW, MAP_APX = 7, 8
IMMEDIATE_BYTES = (0, 1, 1, 1, 2, 2, 4, 4, 4, 8)
IMMEDIATE_IS_REGISTER = 3
SIGNED_IMMEDIATES = (2, 5, 7, 8)  # the three sizes of branch displacement, and 32 bits that stand for 64
MANDATORY_PREFIXES = (b"", b"\x66", b"\xf3", b"\xf2")

FORM_PSEUDO, FORM_ENTER, FORM_FAR_POINTER, FORM_PREFIX = 0, 7, 8, 10
FIRST_MODRM_FORM = 18
UNMARKED_PSEUDOS = ("EH_RETURN", "EH_RETURN64")  # they have a form, but crash LLVM's encoder
SIB_FORMS = (22, 23)
VVVV_LAST_FORMS = (26, 42)  # these use vvvv without saying so

# The forms that name memory without ModRM, and the kinds of their operands.
POINTER_FORMS = {
    3: ("moffs", "segment"),
    4: ("source_index", "segment"),
    5: ("destination_index",),
    6: ("destination_index", "source_index", "segment"),
}

# The fields that a form's register operands fill, in order. Fields that an opcode lacks are skipped.
REGISTER_FIELDS = {
    form: fields.split()
    for forms, fields in (
        ((2,), "in_opcode"),
        ((18, 40), "rm vvvv reg"),
        ((19, 23, 24), "vvvv reg"),
        ((20, 21, 22, 25, 26, 27, 28), "reg vvvv in_immediate"),
        (range(30, 40), "vvvv"),
        ((41, 44), "reg vvvv rm in_immediate"),
        ((42,), "reg rm vvvv"),
        ((43,), "reg vvvv in_immediate rm"),
        (range(46, 56), "vvvv rm"),
    )
    for form in forms
}

OPERAND_KINDS = {1: "imm", 2: "reg", 4: "rel", 13: "rounding", 14: "cond"}  # by MCOI::OperandType

# By the bit's number in MCID::Flag.
TRAIT_BITS = {
    "return": 5,
    "call": 7,
    "branch": 10,
    "indirect": 11,
    "llvm_may_load": 19,
    "llvm_may_store": 20,
    "side_effects": 24,
    "commutable": 25,
}


def target_flags(bits: int) -> TargetFlags:
    return TargetFlags(*(bits >> first & (1 << width) - 1 for first, width in POSITIONS))


def read_operands(description: dict, flags: TargetFlags) -> tuple[Operand, ...]:
    listed = description["operands"]
    kinds = [OPERAND_KINDS.get(kind, "reg" if reg_class else "other") for kind, reg_class, _ in listed]
    if flags.form in POINTER_FORMS:
        kinds = list(POINTER_FORMS[flags.form])
    for end, (kind, reg_class, _) in enumerate(listed, 1):
        if end >= 5 and reg_class == "SEGMENT_REG" and kind not in OPERAND_KINDS:
            kinds[end - 5 : end] = ADDRESS_KINDS

    size = 8 * IMMEDIATE_BYTES[flags.immediate]
    if flags.two_conditions:
        widths = [size, 4] if size else [4]
    elif flags.immediate == IMMEDIATE_IS_REGISTER:
        widths = [4]
    else:
        widths = [size, {FORM_ENTER: 8, FORM_FAR_POINTER: 16}.get(flags.form, size)]
    return tuple(
        Operand(
            kind,
            reg_class or None,
            is_def=position < description["defs"],
            tied_to=None if tie < 0 else tie,
            bits=widths.pop(0) if kind in ("imm", "rel", "moffs") and widths else 0,
            is_write_mask=reg_class.endswith("WM") and position >= description["defs"],
        )
        for position, (kind, (_, reg_class, tie)) in enumerate(zip(kinds, listed, strict=True))
    )


def read_layout(operands: tuple[Operand, ...], flags: TargetFlags) -> Layout:
    def first(kind):
        return next((position for position, operand in enumerate(operands) if operand.kind == kind), None)

    registers = [
        position
        for position, operand in enumerate(operands)
        if operand.kind == "reg" and operand.tied_to is None and not operand.reg_class.endswith("WM")
    ]
    absent = {
        "vvvv": not flags.vvvv and flags.form not in VVVV_LAST_FORMS,
        "in_immediate": flags.immediate != IMMEDIATE_IS_REGISTER,
    }
    fields = [field for field in REGISTER_FIELDS.get(flags.form, ()) if not absent.get(field)]
    if flags.map == MAP_APX and flags.b and flags.vvvv:  # APX's new destination comes first
        fields.sort(key=lambda field: field != "vvvv")
    positions = dict(zip(fields, registers, strict=True))

    if flags.two_conditions:
        positions["default_flags"] = first("cond") - 1
    elif first("cond") is not None:
        positions["in_opcode"] = first("cond")
    return Layout(
        **positions,
        address=first("base"),
        mask=next((position for position, operand in enumerate(operands) if operand.is_write_mask), None),
        rounding=first("rounding"),
        pointers=tuple(range(len(POINTER_FORMS.get(flags.form, ())))),
        immediates=tuple(
            (position, max(operand.bits // 8, 1))
            for position, operand in enumerate(operands)
            if operand.bits and position != positions.get("default_flags")
        ),
    )


def fixed_modrm(form: int) -> tuple[int | None, int]:
    """Return the bits of ModRM that are part of the opcode, and their mask."""
    if form < FIRST_MODRM_FORM:
        return None, 0
    if form >= 64:
        return 0xC0 + form - 64, 0xFF
    has_digit = 32 <= form < 40 or form >= 48
    is_register = form in (18, 21) or form >= 40
    return 0xC0 * is_register | (form % 8 << 3) * has_digit, 0xC0 * is_register | 0x38 * has_digit


def suppresses_exceptions(flags: TargetFlags, layout: Layout) -> bool:
    return bool(flags.b) and flags.map != MAP_APX and layout.address is None


def read_encoding(operands: tuple[Operand, ...], flags: TargetFlags) -> Encoding:
    if flags.form == FORM_PSEUDO:
        return Encoding()
    layout = read_layout(operands, flags)
    modrm, modrm_mask = fixed_modrm(flags.form)
    is_short = flags.address_size == 2
    names_memory = layout.address is not None or bool(layout.pointers)
    prefixes = b"\xf3" * flags.rep + b"\x67" * (is_short and not names_memory)
    if SPACES[flags.space] == "legacy":
        prefixes += b"\x66" * (flags.operand_size == 1) + b"\xf0" * flags.lock + b"\x3e" * flags.notrack
        prefixes += MANDATORY_PREFIXES[flags.pp]
    return Encoding(
        space=SPACES[flags.space],
        map=MAPS[flags.map],
        byte=0x0F if flags.map == MAP_3DNOW else flags.byte,
        modrm=modrm,
        modrm_mask=modrm_mask,
        prefixes=prefixes,
        suffix=bytes([flags.byte]) if flags.map == MAP_3DNOW else b"",
        pp=flags.pp,
        w=flags.w,
        length=0 if suppresses_exceptions(flags, layout) else flags.length_high << 1 | flags.length_low,
        evex_bits=flags.zeroing << 7 | flags.b << 4 | flags.no_flags << 2,
        disp_scale=1 << max(flags.disp_scale - 1, 0),
        clears_u=bool(flags.clears_u),
        needs_rex2=flags.explicit_prefix == 1,
        extends_sign=flags.immediate in SIGNED_IMMEDIATES,
        needs_sib=flags.form in SIB_FORMS,
        short_address=is_short and names_memory,
        layout=layout,
    )


def read_traits(description: dict, flags: TargetFlags, encoding: Encoding) -> frozenset[str]:
    traits = {trait: description["flags"] >> bit & 1 for trait, bit in TRAIT_BITS.items()} | {
        "pseudo": flags.form == FORM_PSEUDO,
        "prefix": flags.form == FORM_PREFIX,
        "not64": flags.address_size == 1,
        "lock": flags.lock,
        "rep": flags.rep,
        "notrack": flags.notrack,
        "no_flags": flags.no_flags,
        "zero_masking": flags.zeroing,
        "broadcast": flags.b and flags.map != MAP_APX and encoding.layout.address is not None,
        "suppress_exceptions": suppresses_exceptions(flags, encoding.layout),
        "x87": flags.form and encoding.map == 0 and (0xD8 <= flags.byte <= 0xDF or flags.byte == 0x9B),
    }
    traits["indirect"] |= traits["call"] and encoding.modrm is not None
    return frozenset(trait for trait, holds in traits.items() if holds)


def read_opcode(index: int, description: dict) -> Opcode:
    """Return the opcode as far as LLVM describes it. Its implicit registers still include EFLAGS."""
    flags = target_flags(description["target_flags"])
    if description["name"] in UNMARKED_PSEUDOS:
        flags = flags._replace(form=FORM_PSEUDO)
    operands = read_operands(description, flags)
    encoding = read_encoding(operands, flags)
    traits = read_traits(description, flags, encoding)
    return Opcode(
        name=description["name"],
        index=index,
        mnemonic="",
        operands=operands,
        implicit_reads=tuple(description["reads"]),
        implicit_writes=tuple(description["writes"]),
        flags_read=frozenset(),
        flags_written=frozenset(),
        flags_clobbered=frozenset(),
        may_load="llvm_may_load" in traits,
        may_store="llvm_may_store" in traits,
        memory_bytes=0,
        element="",
        element_bits=0,
        x87_stack_change=0,
        features=(),
        extension="",
        traits=traits,
        sched_class=description["sched_class"],
        encoding=encoding,
        syntax="",
    )

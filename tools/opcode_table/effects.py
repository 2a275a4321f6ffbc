"""Merges LLVM's and iced's accounts of what an opcode reads and writes."""

import re
from itertools import starmap

from exegesis.isa.instruction import Instruction
from exegesis.isa.opcode import CONDITION_FLAGS, Opcode
from exegesis.isa.registers import REGISTERS, roots
from tools.opcode_table.iced_facts import Facts

STATUS_FLAGS = frozenset(("CF", "PF", "AF", "ZF", "SF", "OF"))
UNLISTED = ("EFLAGS", "DF", "MXCSR", "FPCW", "FPSW", "SSP", "RIP")
POINTERS = ("RSP", "RBP", "RSI", "RDI")  # LLVM lists their 32-bit halves even in 64-bit mode

# By opcode name: traits that neither source gives.
TRAITS = (
    # Invalid in 64-bit mode, though the same bytes may be another instruction there.
    (r"AA[ADMS](8i8)?|DA[AS]|SALC|INTO|ARPL.*|BOUNDS.*|L[DE]S\d+rm|FAR(CALL|JMP)\d+i|.*8[mr]i8", "not64"),
    (r"(INC|DEC)\d+r_alt|(PUSH|POP)(A|[CDES]S)\d+|(PUSH|POP)(32.*|F32|[FG]S32)|LEAVE|RETI?32", "not64"),
    (r"(CALL|JMP)(16|32)[rm](_NT)?|CALLpcrel(16|32)|[LS][GI]DT(16|32)m|MOV32(cr|dr|rc|rd)|RDPID32", "not64"),
    (r"INV(EPT|PCID|VPID)32|VM(READ|WRITE)32..|ADDR16_PREFIX|MMX_MASKMOVQ|V?MASKMOVDQU", "not64"),
    (r"(MONITORX?|CLZERO|VMRUN|VMLOAD|VMSAVE|INVLPG[AB]|PVALIDATE)32r*", "not64"),
    (r"JCC_2|JMP_2", "not64"),  # Intel reads a 32-bit displacement, AMD a 16-bit one
    (r"RDMSRri|WRMSRNSir|MOV64(cr|dr|rc|rd)", "privileged"),
    (r"JMPABS64i", "branch"),
    (r"(PUSH|POP)(2P?|P64r)", "stack"),
    (r"PREFETCH.*|V(GATHER|SCATTER)PF.*", "prefetch"),
    (r"(S[AH][LR]D?|R[OC][LR])\d+\w+CL(_ND|_EVEX)?", "keeps_flags_if_zero"),
)


def traits_by_name(name: str) -> set[str]:
    return {trait for pattern, trait in TRAITS if re.fullmatch(pattern, name)}


def _listed(names) -> tuple[str, ...]:
    return tuple(name for name in dict.fromkeys(names) if name in REGISTERS and name not in UNLISTED)


def _as_written(name: str, llvm_writes: tuple[str, ...]) -> str:
    """Prefer LLVM's width: iced reports a write of EAX as one of RAX, and CBW's result as AH."""
    root = REGISTERS[name].root
    if root in POINTERS or name in llvm_writes:
        return name
    listed = [other for other in llvm_writes if REGISTERS[other].root == root]
    return max(listed, key=lambda other: REGISTERS[other].bits, default=name)


def from_iced(instruction: Instruction, facts: Facts) -> Opcode:
    opcode, values = instruction
    named = [
        (operand, value)
        for operand, value in zip(opcode.operands, values, strict=True)
        if operand.kind in ("reg", "base", "index")
    ]
    explicit = {root for _, value in named for root in roots(value)}
    if opcode.mnemonic.startswith(("v4f", "vp4")):  # they read a block of four registers
        explicit.update(f"ZMM{number}" for number in range(32))

    ties = {operand.tied_to for operand in opcode.operands}
    read, written = ({REGISTERS[name].root for name in names} for names in (facts.reads, facts.writes))

    def with_access(position, operand):
        """LLVM has no defs on the x87 stack, and hides some inputs from its register allocator."""
        if operand.kind != "reg" or operand.tied_to is not None or position in ties:
            return operand
        root = REGISTERS[values[position]].root
        if operand.is_def:
            return operand._replace(is_also_read=root in read)
        if root in written:
            return operand._replace(is_modified=root in read, is_def=root not in read)
        return operand

    def implicit(names):
        return _listed(name for name in names if REGISTERS[name].root not in explicit)

    writes = [_as_written(name, _listed(opcode.implicit_writes)) for name in facts.writes]
    if facts.x87_stack_change > 0:
        writes.append("ST0")
    return opcode._replace(
        operands=tuple(starmap(with_access, enumerate(opcode.operands))),
        implicit_reads=implicit(facts.reads),
        implicit_writes=implicit(writes),
        flags_read=facts.flags_read,
        flags_written=facts.flags_written,
        flags_clobbered=facts.flags_clobbered,
        may_load=facts.may_load,
        may_store=facts.may_store,
        memory_bytes=facts.memory_bytes,
        x87_stack_change=facts.x87_stack_change,
        traits=opcode.traits | facts.traits,
    )


def from_llvm(opcode: Opcode, plain: Opcode | None) -> Opcode:
    """For what iced lacks. An APX form takes what it can from `plain`, the form that it extends."""
    reads, writes = opcode.implicit_reads, opcode.implicit_writes
    sets_flags = "EFLAGS" in writes
    has_address = opcode.encoding.layout.address is not None
    can_access = (
        has_address or opcode.traits & {"stack", "pseudo", "not64"}
    ) and "prefetch" not in opcode.traits
    opcode = opcode._replace(
        implicit_reads=_listed(reads),
        implicit_writes=_listed(writes),
        flags_read=STATUS_FLAGS if "EFLAGS" in reads else frozenset(),
        flags_written=STATUS_FLAGS if sets_flags else frozenset(),
        may_load=bool(can_access) and (opcode.may_load or (has_address and not opcode.may_store)),
        may_store=bool(can_access) and opcode.may_store,
    )
    if plain is None:
        return opcode
    has_new_destination = "_ND" in opcode.name
    sets_flags = "no_flags" not in opcode.traits
    return opcode._replace(
        implicit_reads=plain.implicit_reads,
        implicit_writes=plain.implicit_writes,
        flags_read=plain.flags_read,
        flags_written=plain.flags_written if sets_flags else frozenset(),
        flags_clobbered=plain.flags_clobbered if sets_flags else frozenset(),
        may_load=plain.may_load,
        may_store=plain.may_store and not has_new_destination,
        memory_bytes=plain.memory_bytes,
        traits=opcode.traits | plain.traits & {"privileged", "distinct_registers", "serializing"},
    )


def with_all_conditions(opcode: Opcode) -> Opcode:
    """iced saw one condition only."""
    if opcode.flags_read and any(operand.kind == "cond" for operand in opcode.operands):
        return opcode._replace(flags_read=frozenset().union(*CONDITION_FLAGS))
    return opcode

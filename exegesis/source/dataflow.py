"""What a sequence of instructions takes in, and what it uses it for."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from exegesis.generate.paths import implicit_pointers
from exegesis.isa.effects import MEMORY, effects
from exegesis.isa.instruction import Instruction
from exegesis.isa.registers import REGISTERS
from exegesis.source.lanes import FLOAT_BITS

# A displacement this large is itself the address, as in [table + rax].
_ABSOLUTE = 1 << 20
# The table has them read and write sixteen registers, but no value passes through them.
_STATE_RESETS = ("vzeroupper", "vzeroall")
_MOVES_BITS = re.compile(
    r"v?p?(mov(?![sz]x)|and|or|xor|shuf|unpck|perm|blend|align|extract|insert|broadcast)"
)
_STEPS = ("add", "sub", "inc", "dec", "lea")


class Addressing(NamedTuple):
    """Whole registers whose initial values end up in addresses."""

    pointers: frozenset[str]
    offsets: frozenset[str]


def jumps(instruction: Instruction) -> bool:
    return bool(instruction.opcode.traits & {"branch", "call", "return"})


def runs_straight(instructions: Sequence[Instruction]) -> bool:
    """True if each instruction runs exactly once, whatever the data."""
    return not any(
        jumps(each) or "rep" in each.opcode.traits or each.opcode.name.startswith("REP")
        for each in instructions
    )


def named_registers(instruction: Instruction) -> Iterator[str]:
    opcode = instruction.opcode
    yield from (value for value in instruction.operands if isinstance(value, str))
    if opcode.mnemonic not in _STATE_RESETS:
        yield from opcode.implicit_reads + opcode.implicit_writes


def inputs(instructions: Sequence[Instruction]) -> dict[str, Instruction]:
    """The whole registers and flags that may be read before they are written, each with its first reader."""
    found: dict[str, Instruction] = {}
    written: set[str] = {MEMORY}
    straight = True
    for instruction in instructions:
        if instruction.opcode.mnemonic in _STATE_RESETS:
            continue
        reads, writes, clobbers = effects(instruction)
        for name in sorted(reads - written):
            found.setdefault(name, instruction)
        # After a jump, any write may be passed over.
        straight = straight and not jumps(instruction)
        if straight:
            conditional = "keeps_flags_if_zero" in instruction.opcode.traits
            written |= writes & REGISTERS.keys() if conditional else writes | clobbers
    return found


def overwrites(instructions: Sequence[Instruction], name: str) -> bool:
    """True if the register or flag is sure to be written whole."""
    root = REGISTERS[name].root if name in REGISTERS else name
    for instruction in takewhile(lambda each: not jumps(each), instructions):
        _, writes, clobbers = effects(instruction)
        # SSE leaves the upper lanes as they were.
        is_partial = name.startswith(("YMM", "ZMM")) and instruction.opcode.encoding.space == "legacy"
        if root in writes | clobbers and not is_partial:
            return True
    return False


def loads_addresses(instructions: Sequence[Instruction]) -> bool:
    """True if a register that is loaded from memory is also part of an address."""
    accesses = [each for each in instructions if each.opcode.may_load or each.opcode.may_store]
    in_addresses = {root for each in accesses for roots in address_of(each) for root in roots}
    return any(
        REGISTERS[value].root in in_addresses
        for each in accesses
        for operand, value in zip(each.opcode.operands, each.operands, strict=True)
        if operand.is_def and isinstance(value, str)
    )


def widest_names(instructions: Sequence[Instruction]) -> dict[str, str]:
    """The widest name that each whole register goes by."""
    names = {name for instruction in instructions for name in named_registers(instruction)}
    ordered = sorted(names, key=lambda name: (REGISTERS[name].bits, name))
    return {REGISTERS[name].root: name for name in ordered}


def lane_type(instruction: Instruction, root: str, as_result: bool = False) -> str:
    """The floating-point type that the instruction takes this register to hold, or ''."""
    for operand, value in zip(instruction.opcode.operands, instruction.operands, strict=True):
        if isinstance(value, str) and REGISTERS[value].root == root and operand.is_def == as_result:
            return operand.element if operand.element in FLOAT_BITS else ""
    return ""


def float_type(instructions: Sequence[Instruction]) -> str:
    """The type of the first floating-point arithmetic, or ''. Moves count only where nothing computes."""
    opcodes = [
        instruction.opcode
        for instruction in instructions
        if "x87" in instruction.opcode.traits or any("MM" in name for name in named_registers(instruction))
    ]
    telling = [opcode for opcode in opcodes if not moves_bits(opcode.mnemonic)] or opcodes
    return next((opcode.element for opcode in telling if opcode.element in FLOAT_BITS), "")


def moves_bits(mnemonic: str) -> bool:
    return bool(_MOVES_BITS.match(mnemonic))


def address_of(instruction: Instruction) -> Addressing:
    """The registers in this instruction's own address, whether or not it reaches memory."""
    opcode = instruction.opcode
    pointers, offsets = set(), set()
    if (at := opcode.encoding.layout.address) is not None:
        base, scale, index, displacement, segment = instruction.operands[at : at + 5]
        if segment in ("FS", "GS") or abs(int(displacement or 0)) >= _ABSOLUTE:
            offsets = {base, index}
        elif base is None and scale == 1:
            pointers = {index}
        else:
            pointers, offsets = {base}, {index}
    pointer_roots = _roots(pointers)
    if opcode.may_load or opcode.may_store:
        pointer_roots |= implicit_pointers(opcode) & _roots(set(opcode.implicit_reads))
    return Addressing(pointer_roots, _roots(offsets))


def addressing(instructions: Sequence[Instruction]) -> Addressing:
    """Follow each address back to the start. Two rounds find what one repetition hands to the next."""
    pointers: set[str] = set()
    offsets: set[str] = set()
    for instruction in [*reversed(instructions)] * 2:
        opcode = instruction.opcode
        own = address_of(instruction)
        reads, writes, _ = effects(instruction)
        makes_pointer, makes_offset = writes & pointers, writes & offsets
        pointers -= writes - reads
        offsets -= writes - reads
        if opcode.may_load or opcode.may_store or "prefetch" in opcode.traits:
            pointers |= own.pointers
            offsets |= own.offsets
        elif makes_pointer or makes_offset:
            sources = [
                REGISTERS[value].root
                for operand, value in zip(opcode.operands, instruction.operands, strict=True)
                if isinstance(value, str) and not operand.is_def and REGISTERS[value].file == "gpr"
            ]
            # A conditional move chooses between two pointers; arithmetic adds offsets to one.
            count = 0 if not makes_pointer else 2 if opcode.mnemonic.startswith(("cmov", "xchg")) else 1
            pointers.update(sources[:count])
            offsets.update(sources[count:])
    return Addressing(frozenset(pointers), frozenset(offsets - pointers))


def only_advances(root: str, instructions: Sequence[Instruction]) -> bool:
    """True if the code moves this pointer along by fixed steps, and does nothing else to it."""
    writers = [instruction for instruction in instructions if root in effects(instruction).writes]
    if all("stack" in writer.opcode.traits for writer in writers):
        pushes = sum(writer.opcode.may_store for writer in writers)
        return root == "RSP" and 2 * pushes != len(writers)
    return all(
        writer.opcode.traits & {"stack", "string"}
        if root in writer.opcode.implicit_writes
        else writer.opcode.mnemonic in _STEPS and effects(writer).reads == {root}
        for writer in writers
    )


def chain_length(instructions: Sequence[Instruction]) -> float:
    """How many instructions each repetition adds to the longest chain through registers and flags."""
    depths: dict[str, int] = {}
    totals = []
    for _ in range(4):
        for instruction in instructions:
            reads, writes, clobbers = effects(instruction)
            depth = 1 + max((depths.get(name, 0) for name in reads - {MEMORY}), default=0)
            depths |= dict.fromkeys(clobbers, 0) | dict.fromkeys(writes, depth)
        totals.append(max(depths.values(), default=0))
    return (totals[3] - totals[1]) / 2


def _roots(names: set[str | int | None]) -> frozenset[str]:
    return frozenset(REGISTERS[name].root for name in names if isinstance(name, str)) - {"RIP", "RIZ"}

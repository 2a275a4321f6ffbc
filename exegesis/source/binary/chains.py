"""Finds the dependencies that tie each repetition of a block to an earlier one."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from exegesis.isa.effects import MEMORY, effects
from exegesis.isa.instruction import Instruction
from exegesis.isa.registers import REGISTERS
from exegesis.isa.text import assembly

# Given one register twice, these give a constant, and the renamer does not wait for the register.
_IDIOMS = ("xor", "sub", "pxor", "xorps", "xorpd", "psubb", "psubw", "psubd", "psubq", "pcmpeq", "pcmpgt")
_IDIOM_MNEMONICS = frozenset(
    prefix + stem + lane
    for stem in _IDIOMS
    for prefix in ("", "v")
    for lane in (("", "b", "w", "d", "q") if stem.startswith(("pxor", "pcmp")) else ("",))
)
_NOTHING: frozenset[str] = frozenset()

# For each thing that an instruction writes, what its new value depends on.
Flow = dict[str, frozenset[str]]


class Chain(NamedTuple):
    """A cycle of dependencies: the registers or flags that carry it over, and the instructions on it."""

    registers: tuple[str, ...]
    instructions: tuple[Instruction, ...]

    def __str__(self) -> str:
        mnemonics = [assembly(instruction).split()[0] for instruction in self.instructions]
        return f"{','.join(self.registers).lower()}: {' '.join(mnemonics)}"


def flow(instruction: Instruction) -> Flow:
    """Whole registers and single flags. A load depends on its address, but not on any store."""
    opcode = instruction.opcode
    reads, writes, clobbers = effects(instruction)
    sources = _NOTHING if _is_idiom(instruction) else reads - {MEMORY}
    result = dict.fromkeys(clobbers, _NOTHING) | dict.fromkeys(writes - {MEMORY}, sources)
    if opcode.mnemonic in ("push", "pop") and "RSP" not in instruction.operands[:1]:
        result["RSP"] = frozenset({"RSP"})
    if opcode.mnemonic == "xchg" and len(result) == 2:
        result = {written: sources - {written} for written in result}
    if opcode.mnemonic == "leave":
        result = dict.fromkeys(result, frozenset({"RBP"}))
    return result


def carried_chains(instructions: Sequence[Instruction]) -> tuple[Chain, ...]:
    """The chain with the most instructions comes first."""
    flows = [flow(instruction) for instruction in instructions]
    # What each value depends on, in terms of the values at the start of the block.
    origins: Flow = {}
    steps: list[Flow] = []
    for written in flows:
        step = {
            name: _NOTHING.union(*(origins.get(source, (source,)) for source in sources))
            for name, sources in written.items()
        }
        origins |= step
        steps.append(step)

    chains = []
    for cycle in _cycles(origins):
        needed, members = set(cycle), []
        for instruction, written, step in zip(instructions[::-1], flows[::-1], steps[::-1], strict=True):
            on_chain = [name for name in needed & written.keys() if step[name] & cycle]
            needed = needed.difference(written).union(*(written[name] for name in on_chain))
            members += [instruction] if on_chain else []
        names = sorted(_as_written(root, members) for root in cycle)
        chains.append(Chain(tuple(names), tuple(members[::-1])))
    return tuple(sorted(chains, key=lambda chain: (-len(chain.instructions), chain.registers)))


def _cycles(origins: Flow) -> Iterator[frozenset[str]]:
    """The groups of values that depend on each other, however many repetitions that takes."""
    reach = {name: set(sources) for name, sources in origins.items()}
    for through in reach:
        for sources in reach.values():
            if through in sources:
                sources |= reach[through]
    groups = {frozenset(other for other in reach[name] if name in reach.get(other, ())) for name in reach}
    return filter(None, groups)


def _as_written(root: str, instructions: Sequence[Instruction]) -> str:
    """The widest name that the instructions use for a register: XMM0 rather than ZMM0."""
    used = [value for instruction in instructions for value in instruction.operands if isinstance(value, str)]
    views = [name for name in used if REGISTERS[name].root == root]
    return max(views, key=lambda name: REGISTERS[name].bits, default=root)


def _is_idiom(instruction: Instruction) -> bool:
    opcode, values = instruction
    if opcode.mnemonic not in _IDIOM_MNEMONICS or opcode.may_load:
        return False
    sources = {value for operand, value in zip(opcode.operands, values, strict=True) if not operand.is_def}
    return len(sources) == 1 and isinstance(name := sources.pop(), str) and REGISTERS[name].bits >= 32

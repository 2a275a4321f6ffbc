"""Which blocks are never run, and why."""

from collections.abc import Sequence

from exegesis.generate.safety import refusal
from exegesis.isa.effects import MEMORY, effects
from exegesis.isa.instruction import Instruction
from exegesis.source.binary.block import Line
from exegesis.source.binary.repeating import touches_memory
from exegesis.source.dataflow import address_of

# Their results differ from run to run, or show what earlier code left behind.
_UNPREDICTABLE = frozenset(
    """rdtsc rdtscp rdrand rdseed rdpid rdpru cpuid lsl xgetbv xtest rdsspd rdsspq
    stmxcsr vstmxcsr fnstenv fnsave pushf pushfq""".split()  # noqa: SIM905
)


def obstacle(body: Sequence[Line]) -> str:
    """Why the body of a block must not run on any CPU, or '' if it may."""
    for line in body:
        opcode = line.instruction.opcode
        if "call" in opcode.traits:
            return "has a call"
        if line.branches:
            return "has a branch before its end"
        if reason := refusal(opcode, frozenset(opcode.features)):
            return f"has {opcode.mnemonic}: {reason}"
    instructions = [line.instruction for line in body]
    if sum(instruction.opcode.x87_stack_change for instruction in instructions):
        return "leaves the x87 stack at another depth, so it cannot repeat"
    if _has_unpredictable_address(instructions):
        return "its addresses may differ from one run to the next"
    return ""


def _has_unpredictable_address(instructions: Sequence[Instruction]) -> bool:
    """A rehearsal could not tell what such a block will reach."""
    tainted: set[str] = set()
    size = -1
    while size < len(tainted):
        size = len(tainted)
        for instruction in instructions:
            reads, writes, _ = effects(instruction)
            opcode = instruction.opcode
            if reads & tainted or opcode.mnemonic in _UNPREDICTABLE or "saves_state" in opcode.traits:
                tainted |= writes - {"RSP"} if opcode.mnemonic.startswith(("push", "pop")) else writes
            if opcode.mnemonic == "pop" and "RSP" in instruction.operands[:1] and MEMORY in tainted:
                return True
    return any(tainted & _steering(instruction) for instruction in filter(touches_memory, instructions))


def _steering(instruction: Instruction) -> frozenset[str]:
    """The registers that may decide what it reaches. Counts, masks and bit numbers are among them."""
    if (
        instruction.opcode.mnemonic in ("mov", "add", "sub", "push")
        and instruction.opcode.encoding.modrm is not None
    ):
        return frozenset().union(*address_of(instruction))
    return effects(instruction).reads - {MEMORY}

"""Keeps the pointers that a block advances within the L1 cache."""

from typing import NamedTuple

from exegesis.isa.build import address, build, encode_all
from exegesis.isa.effects import effects
from exegesis.isa.instruction import Instruction
from exegesis.isa.registers import REGISTERS, view
from exegesis.snippet import Snippet
from exegesis.source.binary.repeating import Staging

# A rewound pointer covers about this many bytes, in a loop of at most this many instructions.
_SPAN, _INSTRUCTIONS = 2048, 256
# Rewinding sooner would let each store meet a load of the same address.
_SHORTEST_PERIOD = 4
_LONGEST_STRIDE = 1 << 28
# A store further back than this many repetitions has long finished.
_REACH = 32
_SIGNS = {"add": 1, "sub": -1, "inc": 1, "dec": -1, "pop": 1, "push": -1}


class _Access(NamedTuple):
    """The bytes from `start` to `end`, past what the registers add up to when a repetition begins."""

    registers: frozenset[tuple[str, int]]
    start: int
    end: int
    stride: int


def rewind_period(staging: Staging) -> int:
    """After how many repetitions to take the pointers back, or 0 if none can be."""
    longest = max(map(abs, _strides(staging.snippet).values()), default=0)
    if not 0 < longest < _LONGEST_STRIDE or _reads_earlier_stores(staging.snippet):
        return 0
    return max(2, min(max(_SHORTEST_PERIOD, _SPAN // longest), _INSTRUCTIONS // len(staging.lines)))


def rewound(staging: Staging, period: int) -> Snippet:
    """So many repetitions, the last of which takes the advancing registers back to their start."""
    lines, snippet, _ = staging
    last = [line.code for line in lines]
    after = [snippet.code[sum(map(len, last)) :]]
    for root, stride in _strides(snippet).items():
        at = max(at for at, line in enumerate(lines) if root in effects(line.instruction).writes)
        step = lines[at].instruction
        if "stack" in step.opcode.traits:
            after.append(_advance(root, -period * stride))
        else:
            # Folded into the register's own last step, the way back lengthens no chain.
            own = _step(step, root, dict(snippet.registers)) or 0
            last[at] = _advance(str(step.operands[0]), own - period * stride)
    code = snippet.code * (period - 1) + b"".join(last + after)
    return snippet._replace(code=code, instructions=snippet.instructions * period)


def _reads_earlier_stores(snippet: Snippet) -> bool:
    """True for a recurrence such as a[i] = f(a[i - 1]). Rewinding would cut it into pieces that overlap."""
    initial, strides = dict(snippet.registers), _strides(snippet)
    # A moving stack pointer is an artefact of repeating, so nothing real passes through it.
    strides.pop("RSP", None)
    moved = dict.fromkeys(strides, 0)
    loads, stores = [], []
    for instruction in snippet.instructions:
        opcode = instruction.opcode
        if (at := opcode.encoding.layout.address) is not None:
            base, scale, index, displacement, _ = instruction.operands[at : at + 5]
            terms = [
                (REGISTERS[name].root, int(times or 1))
                for name, times in ((base, 1), (index, scale))
                if isinstance(name, str)
            ]
            start = int(displacement or 0) + sum(times * moved.get(root, 0) for root, times in terms)
            stride = sum(times * strides.get(root, 0) for root, times in terms)
            access = _Access(frozenset(terms), start, start + max(1, opcode.memory_bytes), stride)
            loads += [access] * (opcode.may_load and stride != 0)
            stores += [access] * (opcode.may_store and stride != 0)
        for root in moved.keys() & effects(instruction).writes:
            moved[root] += _step(instruction, root, initial) or 0
    return any(
        store.start < load.end + later * load.stride and load.start + later * load.stride < store.end
        for load in set(loads)
        for store in set(stores)
        if load.registers == store.registers
        for later in range(1, _REACH)
    )


def _strides(snippet: Snippet) -> dict[str, int]:
    """How far each repetition moves the registers that only ever move by fixed steps."""
    writers: dict[str, list[Instruction]] = {}
    for instruction in snippet.instructions:
        for root in sorted(effects(instruction).writes):
            writers.setdefault(root, []).append(instruction)
    constants = {name: value for name, value in snippet.registers if name not in writers}
    steps = {root: [_step(writer, root, constants) for writer in writers[root]] for root in writers}
    totals = {root: sum(filter(None, each)) for root, each in steps.items() if None not in each}
    return {root: total for root, total in totals.items() if total}


def _step(instruction: Instruction, root: str, constants: dict[str, int]) -> int | None:
    """What the instruction adds to this whole register, or None if that is not what it does."""
    mnemonic, operands = instruction.opcode.mnemonic, instruction.operands
    if mnemonic in ("push", "pop"):
        return 8 * _SIGNS[mnemonic] if root == "RSP" and root not in operands[:1] else None
    if root not in REGISTERS or REGISTERS[root].file != "gpr":
        return None
    own = (root, view(root, 32))
    match mnemonic, *operands:
        case "lea", result, base, _, None, int() as amount, _ if result in own and base in own:
            return amount
        case "inc" | "dec", result, source if result in own and source == result:
            return _SIGNS[mnemonic]
        case "add" | "sub", result, source, int() as amount if result in own and source == result:
            return _SIGNS[mnemonic] * amount
        case "add" | "sub", result, source, str() as other if result in own and source == result:
            return _SIGNS[mnemonic] * constants.get(REGISTERS[other].root, 0) or None
    return None


def _advance(register: str, amount: int) -> bytes:
    root = REGISTERS[register].root
    return encode_all(
        [build("LEA64r" if register == root else "LEA64_32r", register, *address(root, amount))]
    )

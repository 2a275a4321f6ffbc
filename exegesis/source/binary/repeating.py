"""Turns a basic block into code that can repeat anywhere, and chooses the registers that it starts from."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from exegesis.generate import values
from exegesis.isa.build import address, build, encode_all
from exegesis.isa.effects import effects
from exegesis.isa.encoder import SEGMENT_PREFIXES
from exegesis.isa.instruction import Instruction
from exegesis.isa.prefixes import read_head
from exegesis.isa.registers import REGISTERS, view
from exegesis.snippet import Snippet
from exegesis.source import dataflow
from exegesis.source.binary.block import Block, Line
from exegesis.source.machine_code import snippet_from_code

# What every word of memory holds. Neither half is zero, so either can be a divisor, and no sum of a few
# pointers comes near the worker's own addresses.
POINTER = 0x1_6000_0800
# Globals keep their distances and alignment, in a range that a 32-bit displacement reaches.
_GLOBALS, _GLOBALS_SIZE = 0x5000_0000, 1 << 28
_PAGE, _CACHE_LINE = 4096, 64
_REGISTER_SPACING = 1 << 24
_SEGMENT_BASES = {"FS": 0x2_0000_0400, "GS": 0x3_0000_0C00}

# A rewound pointer covers about this many bytes, in a loop of at most this many instructions.
_REWOUND_SPAN, _REWOUND_INSTRUCTIONS = 2048, 256
_SIGNS = {"add": 1, "sub": -1, "inc": 1, "dec": -1, "pop": 1, "push": -1}


class Staging(NamedTuple):
    """One way to run a block."""

    # One repetition.
    snippet: Snippet
    # So many repetitions, the last of which takes the advancing registers back. None if there are none.
    rewound: Snippet | None
    period: int


def stagings(block: Block) -> Iterator[Staging]:
    """The likeliest way to keep the block's addresses valid, and then the fallbacks."""
    lines = [_relocated(line, is_placed=block.address is not None) for line in block.body]
    code = b"".join(line.code for line in lines)
    for registers in _initial_registers(lines):
        snippet = snippet_from_code(code, registers)._replace(memory=(), rewind=b"")
        yield Staging(snippet, *_rewound(lines, snippet))


def touches_memory(instruction: Instruction) -> bool:
    opcode = instruction.opcode
    # Cache maintenance needs its page too, though it neither loads nor stores.
    has_address = opcode.encoding.layout.address is not None and opcode.mnemonic not in ("lea", "nop")
    return opcode.may_load or opcode.may_store or has_address or opcode.mnemonic == "clzero"


def _relocated(line: Line, is_placed: bool) -> Line:
    """Give a global a fixed address. Relative to RIP it would differ in each copy, and lie in our code."""
    opcode, operands = line.instruction
    if (at := opcode.encoding.layout.address) is None:
        return line
    base, scale, index, displacement, segment = operands[at : at + 5]
    target = line.global_address
    if base is None and segment not in _SEGMENT_BASES and touches_memory(line.instruction):
        target = int(displacement or 0)
    elif target is None:
        return line
    elif not is_placed:
        # Without the block's own address, the low bits are not known.
        target -= target % (opcode.memory_bytes if opcode.memory_bytes in (2, 4, 8, 16, 32) else _CACHE_LINE)
    absolute = (None, scale, index, _GLOBALS + target % _GLOBALS_SIZE, segment)
    moved = Instruction(opcode, (*operands[:at], *absolute, *operands[at + 5 :]))
    return line._replace(code=encode_all([*line.prefixes, moved]), instruction=moved)


def _initial_registers(lines: Sequence[Line]) -> Iterator[dict[str, int]]:
    """Every register that can reach an address. The others get the defaults of any snippet."""
    instructions = [line.instruction for line in lines]
    inputs = [name for name in dataflow.inputs(instructions) if name in REGISTERS]
    general = [name for name in inputs if REGISTERS[name].file == "gpr"]
    written = frozenset().union(*(effects(instruction).writes for instruction in instructions))
    pointers, offsets = dataflow.addressing(instructions)

    fixed = {name: base for name, base in _SEGMENT_BASES.items() if any(_uses(name, line) for line in lines)}
    if any(REGISTERS[root].file == "vector" for root in dataflow.widest_names(instructions)):
        # Read as numbers, the pointers in memory are denormal.
        fixed["MXCSR"] = values.MXCSR
    # Strides and offsets of different sizes keep different accesses apart.
    constant = [name for name in general if name in offsets - written]
    apart = {name: _CACHE_LINE * place for place, name in enumerate(constant, 1)}
    yield fixed | apart | _pointers([name for name in general if name in pointers | {"RSP"}])

    # These fault, or take for ever, if that register is large.
    small = {"RDX" for each in instructions if each.opcode.mnemonic in ("div", "idiv")}
    small |= {"RCX" for each in instructions if "string" in each.opcode.traits}
    if large := [name for name in general if name not in small]:
        yield fixed | _pointers(large)


def _uses(segment: str, line: Line) -> bool:
    """The prefix decides, since not every memory operand shows its segment."""
    reads_base = line.instruction.opcode.mnemonic == f"rd{segment.lower()}base"
    return reads_base or SEGMENT_PREFIXES[segment] in read_head(line.code)[0].legacy


def _pointers(names: Sequence[str]) -> dict[str, int]:
    """Far apart, and spread over the page: equal page offsets make loads wait for unrelated stores."""
    spread = _PAGE // (len(names) + 1) // _CACHE_LINE * _CACHE_LINE
    page = POINTER - POINTER % _PAGE
    return {
        name: page + place * _REGISTER_SPACING + (POINTER + place * spread) % _PAGE
        for place, name in enumerate(names, 1)
    }


def _rewound(lines: Sequence[Line], snippet: Snippet) -> tuple[Snippet | None, int]:
    strides = _strides([line.instruction for line in lines], dict(snippet.registers))
    if not strides:
        return None, 1
    by_span = max(4, _REWOUND_SPAN // max(map(abs, strides.values())))
    period = max(2, min(by_span, _REWOUND_INSTRUCTIONS // len(lines)))
    last, after = [line.code for line in lines], []
    for root, stride in strides.items():
        at = max(at for at, line in enumerate(lines) if root in effects(line.instruction).writes)
        step = lines[at].instruction
        if abs(back := -period * stride) >= 1 << 30:
            return None, 1
        if "stack" in step.opcode.traits:
            after.append(_advance(root, back))
        else:
            # Folded into the register's own last step, the way back lengthens no chain.
            last[at] = _advance(
                str(step.operands[0]), back + (_step(step, root, dict(snippet.registers)) or 0)
            )
    code = snippet.code * (period - 1) + b"".join(last + after)
    return snippet._replace(code=code, instructions=snippet.instructions * period), period


def _strides(instructions: Sequence[Instruction], initial: dict[str, int]) -> dict[str, int]:
    """How far each repetition moves the registers that only ever move by fixed steps."""
    writers: dict[str, list[Instruction]] = {}
    for instruction in instructions:
        for root in sorted(effects(instruction).writes):
            writers.setdefault(root, []).append(instruction)
    constants = {name: value for name, value in initial.items() if name not in writers}
    steps = {root: [_step(writer, root, constants) for writer in writers[root]] for root in writers}
    totals = {root: sum(filter(None, each)) for root, each in steps.items() if None not in each}
    return {root: total for root, total in totals.items() if total}


def _step(instruction: Instruction, root: str, constants: dict[str, int]) -> int | None:
    """What the instruction adds to this whole register, or None if that is not what it does."""
    mnemonic, operands = instruction.opcode.mnemonic, instruction.operands
    if mnemonic in ("push", "pop"):
        return 8 * _SIGNS[mnemonic] if root == "RSP" and operands[0] != root else None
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

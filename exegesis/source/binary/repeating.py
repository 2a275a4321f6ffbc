"""Turns a basic block into code that can repeat anywhere, and chooses the registers that it starts from."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from exegesis.generate import values
from exegesis.isa.build import encode_all, move_immediate
from exegesis.isa.effects import effects
from exegesis.isa.encoder import SEGMENT_PREFIXES
from exegesis.isa.instruction import Instruction
from exegesis.isa.prefixes import read_head
from exegesis.isa.registers import REGISTERS
from exegesis.run.layout import PAGE
from exegesis.snippet import CACHE_LINE, Snippet
from exegesis.source import dataflow
from exegesis.source.binary.block import Block, Line
from exegesis.source.machine_code import snippet_from_code

# What every word of memory holds. Neither half is zero, so either can be a divisor, and no sum of a few
# pointers comes near the worker's own addresses.
POINTER = 0x1_6000_0800
# Globals keep their distances and alignment, in a range that a 32-bit displacement reaches.
_GLOBALS, _GLOBALS_SIZE = 0x5000_0000, 1 << 28
_REGISTER_SPACING = 1 << 24
_SEGMENT_BASES = {"FS": 0x2_0000_0400, "GS": 0x3_0000_0C00}


class Staging(NamedTuple):
    """One way to run a block."""

    lines: Sequence[Line]
    # One repetition.
    snippet: Snippet
    # True if moves at its end give its pointers their first values again.
    restores_pointers: bool = False


def stagings(block: Block) -> Iterator[Staging]:
    """The likeliest way to keep the block's addresses valid, and then the fallbacks."""
    lines = [_relocated(line, is_placed=block.address is not None) for line in block.body]
    code = b"".join(line.code for line in lines)
    snippets = []
    for registers in _initial_registers(lines):
        snippets.append(snippet_from_code(code, registers)._replace(memory=(), rewind=b""))
        yield Staging(lines, snippets[-1])
    # Code such as `movzx eax, byte ptr [rax]` destroys the pointer that its next repetition needs.
    for snippet in snippets:
        yield from _restoring(lines, snippet)
    # A function starts with RSP 8 past a multiple of 16, and its first block may rely on that.
    if stack := dict(snippets[0].registers).get("RSP"):
        at_entry = dict(snippets[0].registers) | {"RSP": stack + 8}
        yield from _restoring(lines, snippets[0]._replace(registers=tuple(at_entry.items())))


def _restoring(lines: Sequence[Line], snippet: Snippet) -> Iterator[Staging]:
    instructions = snippet.instructions
    lost = _written(instructions) & frozenset().union(*dataflow.addressing(instructions))
    moves = [
        move_immediate(name, value)
        for name, value in snippet.registers
        if name in lost and REGISTERS[name].file == "gpr"
    ]
    if moves:
        whole = snippet._replace(instructions=(*instructions, *moves), code=snippet.code + encode_all(moves))
        yield Staging(lines, whole, restores_pointers=True)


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
        target -= target % (opcode.memory_bytes if opcode.memory_bytes in (2, 4, 8, 16, 32) else CACHE_LINE)
    absolute = (None, scale, index, _GLOBALS + target % _GLOBALS_SIZE, segment)
    moved = Instruction(opcode, (*operands[:at], *absolute, *operands[at + 5 :]))
    return line._replace(code=encode_all([*line.prefixes, moved]), instruction=moved)


def _initial_registers(lines: Sequence[Line]) -> Iterator[dict[str, int]]:
    """Every register that can reach an address. The others get the defaults of any snippet."""
    instructions = [line.instruction for line in lines]
    inputs = [name for name in dataflow.inputs(instructions) if name in REGISTERS]
    general = [name for name in inputs if REGISTERS[name].file == "gpr"]
    pointers, offsets = dataflow.addressing(instructions)

    fixed = {name: base for name, base in _SEGMENT_BASES.items() if any(_uses(name, line) for line in lines)}
    if any(REGISTERS[root].file == "vector" for root in dataflow.widest_names(instructions)):
        # Read as numbers, the pointers in memory are denormal.
        fixed["MXCSR"] = values.MXCSR
    # Strides and offsets of different sizes keep different accesses apart.
    constant = [name for name in general if name in offsets - _written(instructions)]
    apart = {name: CACHE_LINE * place for place, name in enumerate(constant, 1)}
    yield fixed | apart | _pointers([name for name in general if name in pointers | {"RSP"}])

    # These fault, or take for ever, if that register is large.
    small = {"RDX" for each in instructions if each.opcode.mnemonic in ("div", "idiv")}
    small |= {"RCX" for each in instructions if "string" in each.opcode.traits}
    if large := [name for name in general if name not in small]:
        yield fixed | _pointers(large)


def _written(instructions: Sequence[Instruction]) -> frozenset[str]:
    return frozenset().union(*(effects(instruction).writes for instruction in instructions))


def _uses(segment: str, line: Line) -> bool:
    """The prefix decides, since not every memory operand shows its segment."""
    reads_base = line.instruction.opcode.mnemonic == f"rd{segment.lower()}base"
    return reads_base or SEGMENT_PREFIXES[segment] in read_head(line.code)[0].legacy


def _pointers(names: Sequence[str]) -> dict[str, int]:
    """Far apart, and spread over the page: equal page offsets make loads wait for unrelated stores."""
    spread = PAGE // (len(names) + 1) // CACHE_LINE * CACHE_LINE
    page = POINTER - POINTER % PAGE
    return {
        name: page + place * _REGISTER_SPACING + (POINTER + place * spread) % PAGE
        for place, name in enumerate(names, 1)
    }

"""Safe values for the inputs that the user left undefined. docs/snippets.md lists them."""

from collections.abc import Collection, Iterator, Sequence

from exegesis.generate.values import CLEAR_FLAGS
from exegesis.isa.effects import effects
from exegesis.isa.instruction import Instruction
from exegesis.isa.registers import REGISTERS
from exegesis.snippet import SCRATCH_ADDRESS, SCRATCH_SIZE, Memory
from exegesis.source import dataflow, lanes
from exegesis.source.values import FLAG_BITS

# IEEE arithmetic. Raising a flag can cost a trap, so all start raised but the two that reveal denormals.
MXCSR = 0x1FAD
# Each of the sixteen general registers has a part of the scratch block to point into.
AREA = SCRATCH_SIZE // 16
# Any other value here makes these instructions fault.
_ZERO_INPUTS = {"div": "RDX", "idiv": "RDX", "xgetbv": "RCX", "rdpkru": "RCX", "rdpru": "RCX"}
_SEGMENT_BASES = {"FS": SCRATCH_ADDRESS + 2 * AREA, "GS": SCRATCH_ADDRESS + 3 * AREA}


def pointer(root: str) -> int:
    """The middle of the register's area, at a page offset of its own so that no two areas alias."""
    number = REGISTERS[root].number % 16
    return SCRATCH_ADDRESS + number * AREA + AREA // 2 + 256 * (number - 8)


def default_registers(instructions: Sequence[Instruction], live_in: Collection[str] = ()) -> dict[str, int]:
    """A value for every input, by the widest name that the code has for it."""
    readers = dataflow.inputs(instructions)
    widest = dataflow.widest_names(instructions)
    pointers, offsets = dataflow.addressing(instructions)
    zeros = offsets | {_ZERO_INPUTS.get(instruction.opcode.mnemonic) for instruction in instructions}
    values: dict[str, int] = {}
    for root, reader in readers.items():
        if root in FLAG_BITS:
            values["EFLAGS"] = CLEAR_FLAGS
        elif root in _SEGMENT_BASES:
            values[root] = _SEGMENT_BASES[root]
        elif (file := REGISTERS[root].file) == "gpr":
            values[root] = pointer(root) if root in pointers | {"RSP"} else int(root not in zeros)
        elif file == "mask":
            values[root] = 2**64 - 1
        elif file in ("vector", "mmx"):
            name = widest[root]
            values[name] = 0 if root in offsets else _vector(name, reader, instructions)
    if "RDI" in live_in:
        values["RDI"] = SCRATCH_ADDRESS
    values |= {f"ST{slot}": lanes.from_float(1, "f80") for slot in range(_x87_inputs(instructions))}
    if any(REGISTERS[root].file == "vector" for root in widest):
        values["MXCSR"] = MXCSR
    return values


def input_type(root: str, reader: Instruction, instructions: Sequence[Instruction]) -> str:
    """The type of a vector's lanes: what its first reader computes with, or else what the code does."""
    own = dataflow.lane_type(reader, root)
    if own and not dataflow.moves_bits(reader.opcode.mnemonic):
        return own
    bits = reader.opcode.element_bits
    is_converted = "cvt" in reader.opcode.mnemonic
    of_code = "" if is_converted else dataflow.float_type(instructions)
    return of_code or f"i{bits if bits in (8, 16, 32, 64) else 32}"


def result_type(root: str, writer: Instruction, instructions: Sequence[Instruction]) -> str:
    """The type of the lanes that an instruction writes. Only what moves lanes about takes the code's type."""
    mnemonic, bits = writer.opcode.mnemonic, writer.opcode.element_bits
    if dataflow.moves_bits(mnemonic):
        return input_type(root, writer, instructions)
    # The table has the type of a conversion's source, and its result is an integer unless it says otherwise.
    bits = (64 if "qq" in mnemonic else 32) if "cvt" in mnemonic else bits
    return dataflow.lane_type(writer, root, as_result=True) or f"i{bits if bits in (8, 16, 32, 64) else 32}"


def default_memory(instructions: Sequence[Instruction]) -> tuple[Memory, ...]:
    """The scratch block, filled to suit the first load from each area: with 1.0, or with valid pointers."""
    if not any(instruction.opcode.may_load for instruction in instructions):
        return ()
    areas = [
        Memory(area_of(root), AREA, _pattern(lane_type, pointer(root)))
        for root, lane_type in loaded_types(instructions).items()
    ]
    first = next(_loads(instructions))[1]
    return (Memory(SCRATCH_ADDRESS, SCRATCH_SIZE, _pattern(first, pointer("RDI"))), *areas)


def area_of(root: str) -> int:
    return pointer(root) - pointer(root) % AREA


def loaded_types(instructions: Sequence[Instruction]) -> dict[str, str]:
    """For each pointer that is an input, the floating-point type that is first loaded through it, or ''."""
    types: dict[str, str] = {}
    for load, lane_type in _loads(instructions):
        for root in sorted(dataflow.address_of(load).pointers):
            types.setdefault(root, lane_type)
    inputs = dataflow.inputs(instructions)
    return {root: lane_type for root, lane_type in types.items() if root in inputs}


def _loads(instructions: Sequence[Instruction]) -> Iterator[tuple[Instruction, str]]:
    of_code = dataflow.float_type(instructions)
    for instruction in instructions:
        opcode = instruction.opcode
        if not opcode.may_load:
            continue
        if "x87" in opcode.traits and opcode.memory_bytes == 10:
            yield instruction, "f80"
        elif opcode.element in lanes.FLOAT_BITS and not dataflow.moves_bits(opcode.mnemonic):
            yield instruction, opcode.element
        else:
            to_vector = any(name.startswith("ZMM") for name in effects(instruction).writes)
            yield instruction, of_code if to_vector and "cvt" not in opcode.mnemonic else ""


def _pattern(lane_type: str, address: int) -> bytes:
    if not lane_type:
        return address.to_bytes(8, "little")
    return lanes.join([lanes.from_float(1, lane_type)], lane_type, 128).to_bytes(16, "little")


def _vector(name: str, reader: Instruction, instructions: Sequence[Instruction]) -> int:
    register = REGISTERS[name]
    if "gather" in reader.opcode.mnemonic or "maskmov" in reader.opcode.mnemonic:
        return (1 << register.bits) - 1  # every lane takes part
    lane_type = input_type(register.root, reader, instructions)
    one = lanes.from_float(1, lane_type) if lane_type in lanes.FLOAT_BITS else 1
    return lanes.join([one], lane_type, register.bits)


def _x87_inputs(instructions: Sequence[Instruction]) -> int:
    """How many values the x87 stack must hold at the start."""
    depth = needed = 0
    for instruction in instructions:
        for name in effects(instruction).reads:
            if name.startswith("ST"):
                needed = max(needed, REGISTERS[name].number + 1 - depth)
        depth += instruction.opcode.x87_stack_change
    return min(8, needed)

"""Asks iced-x86 what an encoded instruction reads, writes and needs. LLVM knows less about these."""

from typing import NamedTuple

import iced_x86 as iced

from exegesis.isa.registers import REGISTERS
from tools.opcode_table.elements import UNKNOWN, Element


def _names(enumeration) -> dict[int, str]:
    return {value: name for name, value in vars(enumeration).items() if name.isupper()}


FEATURES = _names(iced.CpuidFeature)
MEMORY_TYPES = _names(iced.MemorySize)
REGISTER_NAMES = {
    value: name[:-1] + "B" if name[0] == "R" and name[-1] == "L" else name
    for value, name in _names(iced.Register).items()
}
FLAGS = {name: getattr(iced.RflagsBits, name) for name in ("CF", "PF", "AF", "ZF", "SF", "OF", "DF")}
FLOATS = {"FLOAT16": "f16", "BFLOAT16": "bf16", "FLOAT32": "f32", "FLOAT64": "f64", "FLOAT80": ""}

_Access = iced.OpAccess
READS = (_Access.READ, _Access.COND_READ, _Access.READ_WRITE, _Access.READ_COND_WRITE)
WRITES = (_Access.WRITE, _Access.COND_WRITE, _Access.READ_WRITE, _Access.READ_COND_WRITE)
KEPT_ST0 = ("ST0", _Access.COND_WRITE)


class Facts(NamedTuple):
    reads: list[str]  # registers, explicit ones too
    writes: list[str]
    flags_read: frozenset[str]
    flags_written: frozenset[str]
    flags_clobbered: frozenset[str]
    may_load: bool
    may_store: bool
    memory_bytes: int
    element: Element
    x87_stack_change: int
    features: list[str]
    traits: frozenset[str]


def _flags(bits: int) -> frozenset[str]:
    return frozenset(name for name, bit in FLAGS.items() if bits & bit)


def _element(memory_size: int) -> Element:
    lane = iced.MemorySizeExt.element_type(memory_size)
    name, bits = MEMORY_TYPES[lane], 8 * iced.MemorySizeExt.size(lane)
    if name in FLOATS:
        return FLOATS[name], bits
    if name.startswith("PACKED32_"):  # lanes that are pairs, such as complex numbers
        return _element(lane)
    return ("int", bits) if name.startswith(("INT", "UINT")) else UNKNOWN


def ask_iced(code: bytes) -> Facts | None:
    """Return None if iced does not know the instruction in 64-bit mode."""
    decoded = iced.Decoder(64, code).decode()
    if decoded.is_invalid or decoded.len != len(code):
        return None
    info = iced.InstructionInfoFactory().info(decoded)
    form = decoded.op_code()
    registers = [(REGISTER_NAMES[used.register], used.access) for used in info.used_registers()]
    # FCMOV's destination keeps its value when the condition fails.
    registers += [(name, _Access.READ) for name, access in registers if (name, access) == KEPT_ST0]
    memory = info.used_memory()
    flow = decoded.flow_control
    traits = {
        "privileged": decoded.is_privileged,
        "stack": decoded.is_stack_instruction,
        "string": decoded.is_string_instruction,
        "serializing": form.is_serializing_intel or form.is_serializing_amd,
        "non_temporal": form.is_non_temporal,
        "saves_state": form.is_save_restore,
        "distinct_registers": form.requires_unique_reg_nums or form.requires_unique_dest_reg_num,
        "branch": flow in (iced.FlowControl.CONDITIONAL_BRANCH, iced.FlowControl.UNCONDITIONAL_BRANCH),
        "return": flow == iced.FlowControl.RETURN,
        "traps": flow in (iced.FlowControl.INTERRUPT, iced.FlowControl.EXCEPTION),
    }
    return Facts(
        reads=[name for name, access in registers if access in READS and name in REGISTERS],
        writes=[name for name, access in registers if access in WRITES and name in REGISTERS],
        flags_read=_flags(decoded.rflags_read),
        flags_written=_flags(decoded.rflags_written),
        flags_clobbered=_flags(decoded.rflags_modified & ~decoded.rflags_written),
        may_load=any(used.access in READS for used in memory),
        may_store=any(used.access in WRITES for used in memory),
        memory_bytes=max((iced.MemorySizeExt.size(used.memory_size) for used in memory), default=0)
        or iced.MemorySizeExt.size(decoded.memory_size),  # with REP, the size of one step
        element=_element(form.memory_size),
        x87_stack_change=-decoded.fpu_stack_increment_info().increment,
        features=[FEATURES[feature].lower() for feature in decoded.cpuid_features()],
        traits=frozenset(trait for trait, holds in traits.items() if holds),
    )

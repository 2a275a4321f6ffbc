"""Infers the uops and ports of a block's opcode, on a core whose port sets are known."""

import math
from collections.abc import MutableMapping
from typing import Any, NamedTuple

from exegesis.generate import mixes
from exegesis.generate.mixes import Strand
from exegesis.generate.parallel import Block
from exegesis.generate.paths import outputs
from exegesis.isa.opcode import Opcode
from exegesis.isa.registers import REGISTERS
from exegesis.ports import solver
from exegesis.ports.experiments import Lab, Reading, Timer
from exegesis.ports.model import PortMap, Ports, is_within
from exegesis.ports.solver import Counts, whole

_ATTEMPTS = 2
# Decoders make up to this many uops. The microcode sequencer makes more, and also wastes issue slots.
_MOST_DECODED = 4
# Past this many cycles a copy, the blockers needed to outlast it do not fit in the core beside it.
_SLOWEST = 24
# A loop may read this share slow or fast, which counts against the copy under test.
_SLOW_ERROR, _FAST_ERROR = 0.008, 0.002
# The ports of microcode are reported only if they account for every reading to within this many cycles.
_MICROCODE_MISFIT = 0.35
_SAME_RATE = 1.1


class Inference(NamedTuple):
    # The least and the most uops that the instruction may have.
    fewest: int
    most: int
    # The issue slots of one copy as they were read, and those of the instructions beside it.
    slots: float
    other_slots: float
    # The cycles of one copy, with the instructions that it needs.
    cycles: float
    # None if the experiments do not decide it.
    usage: Counts | None
    notes: tuple[str, ...] = ()
    # Why it is not to be trusted.
    doubt: str = ""


class _Evidence(NamedTuple):
    """The readings for one copy."""

    slots: Reading
    confined: dict[Ports, float]


def infer(timer: Timer, block: Block, port_map: PortMap, known: MutableMapping[Any, Any]) -> Inference:
    """The block must leave `mixes.BLOCKER_REGISTERS` alone. `known` keeps what other blocks can use."""
    snippet = block.snippet
    opcode = snippet.instructions[0].opcode
    if port_map.closed_by_512 and _is_512_bits(block):
        port_map = port_map.beside_512_bits()
    lab = Lab(timer, _ATTEMPTS)
    subject = mixes.strand(snippet)
    cycles = lab.alone(subject)
    if cycles > _SLOWEST:
        most = math.ceil(cycles * (1 + _SLOW_ERROR) * port_map.width)
        note = "too slow to mix with other code; the bound is what the front end could issue meanwhile"
        return Inference(1, most, cycles * port_map.width, 0, cycles, None, (note,), lab.doubt)

    total = _gather(lab, subject, cycles, port_map)
    others = [instruction for instruction in snippet.instructions if instruction.opcode is not opcode]
    if not block.separable or len(others) != len(snippet.instructions) - snippet.copies:
        note = "includes the other instructions that it cannot run without"
        return Inference(1, _bounds(total.slots)[1], total.slots.uops, 0, cycles, None, (note,), lab.doubt)
    own = total
    if others:
        key = ("ports", port_map, *(instruction.opcode.name for instruction in others))
        if (each := known.get(key)) is None:
            strand = mixes.singly(snippet._replace(instructions=()), others)
            each = _gather(lab, strand, lab.alone(strand), port_map)
            if not lab.doubt:
                known[key] = each
        own = _less(total, each, len(others) / snippet.copies)
    found = _conclude(opcode, own, cycles, port_map)
    return found._replace(other_slots=total.slots.uops - own.slots.uops, doubt=lab.doubt)


def _gather(lab: Lab, subject: Strand, cycles: float, port_map: PortMap) -> _Evidence:
    slots = lab.issued(subject, cycles, port_map.nop_length, port_map.width)
    stores = any(
        instruction.opcode.may_store for piece in subject.pieces for instruction in piece.instructions
    )
    readings: dict[Ports, float] = {}
    for ports, blocker, domain in port_map.blockers:
        size = ports.bit_count()
        if size >= port_map.width:
            continue
        # What is not confined to a set is not confined to a part of it.
        excluded = any(is_within(ports, outer) and not whole(uops) for outer, uops in readings.items())
        if excluded or (domain == "store" and not stores):
            readings[ports] = 0
        else:
            readings[ports] = lab.confined(subject, cycles, slots.uops, blocker, size, port_map.width).uops
    return _Evidence(slots, readings)


def _less(total: _Evidence, each: _Evidence, count: float) -> _Evidence:
    """Take away `count` other instructions, with the readings of `each`."""
    slots = total.slots._replace(uops=total.slots.uops - count * each.slots.uops)
    return _Evidence(
        slots, {ports: uops - count * each.confined[ports] for ports, uops in total.confined.items()}
    )


def _bounds(slots: Reading) -> tuple[int, int]:
    most = max(1, whole(slots.uops + _FAST_ERROR * slots.among))
    fewest = max(1, whole(slots.uops - _SLOW_ERROR * slots.among))
    return fewest if most <= _MOST_DECODED else 1, most


def _conclude(opcode: Opcode, evidence: _Evidence, cycles: float, port_map: PortMap) -> Inference:
    fewest, most = _bounds(evidence.slots)
    usage = solver.solve(evidence.confined, cycles, most)
    found = Inference(fewest, most, evidence.slots.uops, 0, cycles, usage)
    if most > _MOST_DECODED:
        fits = usage and solver.unexplained(usage, evidence.confined) <= _MICROCODE_MISFIT
        note = "microcode, or something else that stalls the front end, takes more issue slots than uops"
        return found._replace(usage=usage if fits else None, notes=(note,))

    notes = ["the count lies between whole numbers"] if fewest < most else []
    for ports, _, domain in port_map.blockers:
        if ports not in evidence.confined and domain == "integer":
            if count := _unseen_uops(opcode, usage, fewest, port_map):
                usage[ports] = count
                notes.append(f"a uop on {port_map.name(ports)} takes the same time as one that needs no port")
    if cycles > _SAME_RATE * port_map.cycles(usage, most):
        notes.append(f"the ports do not explain its {cycles:.2f} cycles a copy")
    return found._replace(notes=tuple(notes))


def _unseen_uops(opcode: Opcode, usage: Counts, uops: int, port_map: PortMap) -> int:
    """The uops left for integer ports that are as many as the front end is wide, and so cannot be blocked."""
    memory = sum(blocker.ports for blocker in port_map.blockers if blocker.domain == "store")
    for blocker in port_map.blockers:
        memory |= blocker.ports if blocker.domain == "load" else 0
    executed = sum(count for ports, count in usage.items() if not ports & memory)
    # A store is a uop of its own. A load shares one with the operation that uses it, if there is any.
    only_loads = opcode.may_load and not executed and not opcode.flags_written
    has_result = any(end.file != "vector" for end in outputs(opcode)) or bool(executed)
    return max(0, uops - executed - opcode.may_store - only_loads) if has_result else 0


def _is_512_bits(block: Block) -> bool:
    instruction = block.snippet.instructions[0]
    registers = [REGISTERS[name] for name in instruction.operands if isinstance(name, str)]
    return instruction.opcode.encoding.length == 2 or any(register.bits == 512 for register in registers)

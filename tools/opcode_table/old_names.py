"""Finds what became of the opcode names of an older LLVM, by matching encodings."""

from collections import defaultdict
from difflib import SequenceMatcher

from exegesis.isa.encoder import encode
from exegesis.isa.instruction import Instruction
from exegesis.isa.opcode import Opcode
from tools.opcode_table.descriptions import FORM_PSEUDO, POSITIONS, read_operands, target_flags
from tools.opcode_table.llvm import Llvm
from tools.opcode_table.samples import sample

ONLY_FORM = (1 << POSITIONS.form[1]) - 1  # the other fields of TSFlags have moved between versions


def old_samples(old: Llvm, current: dict[str, Opcode], classes: dict[str, list[str]]) -> list[Instruction]:
    """Return an instruction for each encodable opcode whose name is gone. Only its operands are real."""
    samples = []
    for description in old.listing("opcodes"):
        flags = target_flags(description["target_flags"] & ONLY_FORM)
        if description["name"] in current or flags.form == FORM_PSEUDO:
            continue
        operands = read_operands(description, flags._replace(immediate=1))
        if all(operand.reg_class in classes for operand in operands if operand.kind == "reg"):
            stand_in = current["NOOP"]._replace(name=description["name"], operands=operands)
            samples.append(sample(stand_in, members=classes.get))
    return samples


def renamings(old: Llvm, opcodes: list[Opcode], classes: dict[str, list[str]]) -> dict[str, str]:
    by_code = defaultdict(list)
    for opcode in opcodes:
        if "pseudo" not in opcode.traits:
            by_code[encode(sample(opcode, members=classes.get))].append(opcode)

    def likeness(before: Opcode, after: Opcode):
        """Twins share an encoding, but differ in their register classes."""
        classes_of = [[op.reg_class for op in form.operands if op.kind == "reg"] for form in (before, after)]
        return classes_of[0] == classes_of[1], SequenceMatcher(None, before.name, after.name).ratio()

    samples = old_samples(old, {opcode.name: opcode for opcode in opcodes}, classes)
    return {
        before.name: max(by_code[code], key=lambda after: likeness(before, after)).name
        for (before, _), (code, _) in zip(samples, old.assemble(samples), strict=True)
        if code in by_code
    }

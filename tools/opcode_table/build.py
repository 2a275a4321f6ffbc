"""Puts together what LLVM and iced-x86 say about every opcode."""

import re

from exegesis.isa.encoder import encode
from exegesis.isa.instruction import Instruction
from exegesis.isa.opcode import Opcode
from tools.opcode_table import effects
from tools.opcode_table.descriptions import read_opcode
from tools.opcode_table.elements import UNKNOWN, with_elements
from tools.opcode_table.features import features_and_extension, is_apx
from tools.opcode_table.iced_facts import ask_iced
from tools.opcode_table.llvm import Llvm
from tools.opcode_table.samples import sample
from tools.opcode_table.syntax import mnemonic_and_template, pointer_bytes

# iced takes these for the older instructions whose encodings they reuse.
UNKNOWN_TO_ICED = re.compile(r"PREFETCHRST2|U(RD|WR)MSRrr")
# LLVM prints these without their destination, so the text of the twin that it disassembles is used.
MISPRINTED = re.compile(r"VMINMAXS[DHS]r[mr]i")


def with_negative_immediates(instruction: Instruction) -> Instruction:
    pairs = zip(instruction.opcode.operands, instruction.operands, strict=True)
    return instruction._replace(operands=tuple(-1 if op.bits == 8 else value for op, value in pairs))


def with_syntax(llvm: Llvm, samples: list[Instruction]) -> list[Instruction]:
    """Add what LLVM's printer and disassembler tell."""
    disassembled = [parts[-1][1] for parts in llvm.disassemble(map(encode, samples))]
    printed = llvm.assemble(
        twin if MISPRINTED.fullmatch(instruction.opcode.name) else instruction
        for instruction, twin in zip(samples, disassembled, strict=True)
    )
    negative = llvm.assemble(map(with_negative_immediates, samples))
    result = []
    for instruction, twin, (_, text), (_, other) in zip(
        samples, disassembled, printed, negative, strict=True
    ):
        opcode = instruction.opcode
        traits = opcode.traits | effects.traits_by_name(opcode.name)
        if twin.split()[0] != opcode.name and not traits & {"not64", "prefix"}:
            traits |= {"codegen_only"}
        if " 255" in other:
            traits |= {"unsigned_immediate"}
        mnemonic, syntax = mnemonic_and_template(instruction, text)
        opcode = opcode._replace(
            mnemonic=mnemonic, syntax=syntax, traits=traits, memory_bytes=pointer_bytes(text)
        )
        result.append(instruction._replace(opcode=opcode))
    return result


def with_ignored_bit(llvm: Llvm, samples: list[Instruction], field: str) -> list[Instruction]:
    """Add the trait 'ignores_w' or 'ignores_length' where LLVM disassembles the opcode with that bit set."""

    def with_bit_set(instruction):
        encoding = instruction.opcode.encoding._replace(**{field: 1})
        return encode(instruction._replace(opcode=instruction.opcode._replace(encoding=encoding)))

    result = []
    for (opcode, values), parts in zip(samples, llvm.disassemble(map(with_bit_set, samples)), strict=True):
        has_clear_bit = opcode.encoding.space != "legacy" and not getattr(opcode.encoding, field)
        if has_clear_bit and parts[0][1].split()[0] == opcode.name:
            opcode = opcode._replace(traits=opcode.traits | {f"ignores_{field}"})
        result.append(Instruction(opcode, values))
    return result


def stack_bytes(opcode: Opcode) -> int:
    """APX's pushes and pops move one register or two."""
    return 8 * len(opcode.operands) if "stack" in opcode.traits else 0


def with_facts(samples: list[Instruction], llvm_features: frozenset[str]) -> dict[str, Opcode]:
    """Add what iced tells. APX forms come last, because they borrow from the forms that they extend."""
    opcodes, known = {}, {}
    for instruction in sorted(samples, key=lambda instruction: is_apx(instruction.opcode)):
        opcode = instruction.opcode
        plain_name = re.sub("_ND|_NF|_EVEX", "", opcode.name)
        asks_iced = not (is_apx(opcode) or "not64" in opcode.traits or UNKNOWN_TO_ICED.fullmatch(opcode.name))
        facts = ask_iced(encode(instruction)) if asks_iced else None
        if facts:
            known[opcode.name] = facts
            merged = effects.from_iced(instruction, facts)
        else:
            facts = known.get(plain_name)
            merged = effects.from_llvm(opcode, opcodes[plain_name] if facts else None)

        features, extension = features_and_extension(
            opcode, plain_name, facts.features if facts else (), llvm_features
        )
        accesses_memory = merged.may_load or merged.may_store
        memory_bytes = merged.memory_bytes or opcode.memory_bytes or stack_bytes(merged)
        merged = merged._replace(
            features=features, extension=extension, memory_bytes=memory_bytes if accesses_memory else 0
        )
        opcodes[opcode.name] = with_elements(
            effects.with_all_conditions(merged), facts.element if facts else UNKNOWN
        )
    return opcodes


def build_opcodes(llvm: Llvm, classes: dict[str, list[str]], llvm_features: frozenset[str]) -> list[Opcode]:
    described = [read_opcode(index, entry) for index, entry in enumerate(llvm.listing("opcodes"))]
    samples = [sample(opcode, members=classes.get) for opcode in described if "pseudo" not in opcode.traits]
    for field in ("w", "length"):
        samples = with_ignored_bit(llvm, samples, field)
    real = with_facts(with_syntax(llvm, samples), llvm_features)
    return [
        real.get(opcode.name) or effects.from_llvm(opcode, None)._replace(extension="PSEUDO")
        for opcode in described
    ]

"""Lists opcodes by mnemonic, by extension and by opcode byte, so that no look-up reads the whole table."""

from collections import defaultdict

from exegesis.isa.matching import index_section
from exegesis.isa.names import group_key
from exegesis.isa.opcode import Opcode
from exegesis.isa.text import predicate_spellings

# The manuals' spellings, by LLVM's.
SYNONYMS = {
    "shl": ("sal",),
    "movabs": ("mov",),
    "wait": ("fwait",),
    "xlatb": ("xlat",),
    "fcompi": ("fcomip",),
    "fucompi": ("fucomip",),
    "rep": ("repe", "repz"),
    "repne": ("repnz",),
    "loope": ("loopz",),
    "loopne": ("loopnz",),
    "xstorerng": ("xstore",),
}
VISIBLE_PREFIXES = {"lock", "rep", "notrack"}


def by_mnemonic(opcodes: list[Opcode]) -> dict[str, list[str]]:
    lists = defaultdict(list)
    for opcode in opcodes:
        if mnemonic := opcode.mnemonic:
            for spelling in (mnemonic, *SYNONYMS.get(mnemonic, ()), *predicate_spellings(mnemonic).values()):
                lists[spelling].append(opcode.name)
    return lists


def by_group(opcodes: list[Opcode]) -> dict[str, list[str]]:
    lists = defaultdict(list)
    for opcode in opcodes:
        for key in dict.fromkeys(map(group_key, (opcode.extension, *opcode.features))):
            lists[key].append(opcode.name)
    return lists


def is_decoded(opcode: Opcode) -> bool:
    if opcode.traits & {"pseudo", "not64", "prefix"}:
        return False
    return "codegen_only" not in opcode.traits or bool(opcode.traits & VISIBLE_PREFIXES)


def by_opcode_byte(opcodes: list[Opcode]) -> dict[str, dict[int, list[str]]]:
    sections = defaultdict(lambda: defaultdict(list))
    for opcode in filter(is_decoded, opcodes):
        encoding = opcode.encoding
        added = encoding.layout.in_opcode
        count = 1 if added is None else 16 if opcode.operands[added].kind == "cond" else 8
        for byte in range(encoding.byte, encoding.byte + count):
            sections[index_section(encoding.space, encoding.map)][byte].append(opcode.name)
    return sections

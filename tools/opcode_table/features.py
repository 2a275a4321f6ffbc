"""Works out which CPU features an opcode needs, and names its extension."""

import re
from collections.abc import Sequence

from exegesis.isa.opcode import Opcode

# iced's features that every x86-64 CPU has, and their display names.
BASELINE = {
    **dict.fromkeys(("intel8086", "intel186", "intel286", "intel386", "intel486", "x64"), "BASE"),
    **dict.fromkeys(("cpuid", "tsc", "msr", "rdpmc", "smm", "sep", "syscall", "pause", "cx8"), "BASE"),
    **dict.fromkeys(("multibytenop", "clfsh", "cmov"), "BASE"),
    **dict.fromkeys(("fpu", "fpu287", "fpu387"), "X87"),
    **{name: name.upper() for name in ("mmx", "sse", "sse2", "fxsr")},
    "cet_ibt": "CET",  # ENDBR64 is a NOP where it is not known
}

# Where LLVM's name is not iced's with the underscores taken out.
RENAMED = {
    "aeskle": "kl",
    "bmi1": "bmi",
    "cet_ss": "shstk",
    "cmpxchg16b": "cx16",
    "hle_or_rtm": "rtm",
    "monitorx": "mwaitx",
    "pclmulqdq": "pclmul",
    "prefetchiti": "prefetchi",
    "prefetchw": "prfchw",
    "rao_int": "raoint",
    "rdrand": "rdrnd",
    "sgx1": "sgx",
    "sse4_1": "sse4.1",
    "sse4_2": "sse4.2",
    **{f"amx_{name}": f"amx-{name}" for name in ("bf16", "complex", "fp16", "int8", "tile")},
}

# By opcode name: what iced 1.21 does not know, or knows as something else. The first match counts.
BY_NAME = (
    (r"[LS]AHF", ("sahf",)),  # optional in 64-bit mode
    (r"TCVTROW.*|TILEMOVROW.*", ("amx-avx512", "avx10.2")),
    (r"TDP(B|BH|HB|H)F8PS", ("amx-fp8",)),
    (r"TMMULTF32PS", ("amx-tf32",)),
    (r"TILELOADDRS(T1)?", ("amx-movrs",)),
    (r"VMOVRS.*", ("movrs", "avx10.2")),
    (r"MOVRS\d+rm|PREFETCHRST2", ("movrs",)),
    (r"VSM4(KEY|RNDS)4Z.*", ("sm4", "avx10.2")),
    (r"URDMSRr[ri]|UWRMSR[ri]r", ("usermsr",)),
    (r"RDMSRri|WRMSRNSir", ("msr_imm",)),
    (r"MONTMUL", ("padlock_pmm",)),
)

# The parts of APX, by opcode name. All of them also need 'egpr'.
APX_PARTS = (
    (r".*_ND.*", "ndd"),
    (r".*_NF.*", "nf"),
    (r"(CCMP|CTEST).*", "ccmp"),
    (r"CFCMOV.*", "cf"),
    (r"(IMUL|SET)ZU.*", "zu"),
    (r"(PUSH|POP)2P?", "push2pop2"),
    (r"(PUSH|POP)(2P|P64r)", "ppx"),
)

DISPLAY_NAMES = {"bmi": "BMI1", "d3now": "3DNOW", "d3nowext": "3DNOWEXT", "egpr": "APX", "rdrnd": "RDRAND"}


def is_apx(opcode: Opcode) -> bool:
    encoding = opcode.encoding
    return encoding.map == 4 or encoding.needs_rex2 or bool(re.search("_EVEX|_NF", opcode.name))


def features_and_extension(
    opcode: Opcode, plain_name: str, iced_features: Sequence[str], llvm_features: frozenset[str]
) -> tuple[tuple[str, ...], str]:
    """`plain_name` and `iced_features` are those of the form without APX, if there is one."""

    def llvm_name(feature):
        joined = feature.replace("_", "")
        return RENAMED.get(feature, joined if joined in llvm_features else feature)

    features = next((found for pattern, found in BY_NAME if re.fullmatch(pattern, plain_name)), None)
    if features is None:
        features = tuple(llvm_name(feature) for feature in iced_features if feature not in BASELINE)
        if not iced_features and opcode.encoding.space == "evex" and not is_apx(opcode):
            features = ("avx10.2",)
    if is_apx(opcode):
        parts = (part for pattern, part in APX_PARTS if re.fullmatch(pattern, opcode.name))
        features = ("egpr", *parts, *features)

    # The extension is named for the most particular feature, so the general ones go last.
    general = ("avx512f", "avx", "avx512vl")
    features = tuple(sorted(features, key=lambda name: general.index(name) if name in general else -1))
    if features:
        return features, DISPLAY_NAMES.get(features[0], features[0].upper())
    return (), next((BASELINE[feature] for feature in iced_features), "BASE")

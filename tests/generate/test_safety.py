import pytest

from exegesis.generate.safety import refusal
from exegesis.isa.table import all_opcodes, cpu_features, opcode

EVERYTHING = frozenset(feature for found in all_opcodes() for feature in found.features)


@pytest.mark.parametrize(
    ("names", "reason"),
    [
        ("SYSCALL SYSENTER VMCALL", "calls the system"),
        ("WRFSBASE64 WRGSBASE WRPKRUr MOV16sr MOV64sr POPFS64 POPGS16 LSS64rm", "changes the state"),
        ("HLT WRMSR IN8rr CLI MOV64cr RDPMC SGDT64m", "privileged"),
        ("PHI ADD_Fp80 TAILJMPr64", "pseudo"),
        ("INT INT3 TRAP", "traps"),
        ("AAA PUSHA32", "64-bit mode"),
        ("IRET64 LRET64 FARJMP32m FARCALL64m RET16", "leaves"),
        ("MWAITXrrr UMWAIT", "waits"),
        ("LOCK_PREFIX", "prefix"),
        ("TDPBSSD TILEZERO LDTILECFG", "tiles"),
    ],
)
def test_dangerous_opcodes_are_refused_on_any_cpu(names, reason):
    for name in names.split():
        assert reason in refusal(opcode(name), EVERYTHING), name


def test_an_opcode_is_refused_only_where_the_cpu_lacks_it():
    assert refusal(opcode("VADDPSZrr"), cpu_features("haswell")) == "the CPU lacks avx512f"
    assert refusal(opcode("VADDPSZrr"), cpu_features("znver4")) == ""

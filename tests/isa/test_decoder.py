import random

import pytest

from exegesis.isa.decoder import DecodingError, decode, decode_all
from exegesis.isa.encoder import encode
from exegesis.isa.text import assembly
from tools.opcode_table.samples import Style, sample


@pytest.mark.parametrize(
    "style", [Style(), Style((1, 2, 3, 6, 7, 5, 4), "ESP", 1, None, -64, "FS", immediate=5, condition=11)]
)
def test_every_opcode_makes_the_round_trip(runnable, style):
    wrong = []
    for opcode in runnable:
        original = sample(opcode, style)
        code = encode(original)
        decoded, length = decode(code)
        # These come back as a twin. For the last three, the size of the address picks the opcode.
        if "codegen_only" in opcode.traits or opcode.mnemonic in ("enqcmd", "enqcmds", "movdir64b"):
            is_same = encode(decoded) == code or opcode.name.endswith("_REX")  # its REX.W is idle
        else:
            is_same = decoded == original
        if length != len(code) or not is_same:
            wrong.append((str(original), str(decoded)))
    assert wrong[:10] == []


@pytest.mark.parametrize(
    ("code", "text"),
    [
        ("90", "nop"),
        ("6690", "nop"),
        ("4190", "xchg eax, r8d"),
        ("92", "xchg eax, edx"),
        ("f390", "pause"),
        ("f30f1efa", "endbr64"),
        ("66662e0f1f840000000000", "nop word ptr cs:[rax + rax]"),
        ("666648e800000000", "call 0"),
        ("66488d3d10000000", "lea rdi, [rip + 16]"),
        ("64488b042528000000", "mov rax, qword ptr fs:[40]"),
        ("642e8b00", "mov eax, dword ptr fs:[rax]"),
        ("3effe0", "notrack jmp rax"),
        ("486601c8", "add ax, cx"),
        ("88e0", "mov al, ah"),
        ("4088e0", "mov al, spl"),
        ("75fe", "jne -2"),
        ("c4e1f858c1", "vaddps xmm0, xmm0, xmm1"),
        ("c5fe58c1", "vaddss xmm0, xmm0, xmm1"),
        ("62a17c4058c1", "vaddps zmm16, zmm16, zmm17"),
        ("d55801c8", "add r16, r17"),
        ("0f0fc19e", "pfadd mm0, mm1"),
        ("f00107", "lock add dword ptr [rdi], eax"),
        ("f0f71f", "lock; neg dword ptr [rdi]"),
        ("66f0f71f", "lock; neg word ptr [rdi]"),
        ("f3a4", "rep movsb es:[rdi], [rsi]"),
        ("f364a4", "rep; movsb byte ptr es:[rdi], byte ptr fs:[rsi]"),
        ("f2ae", "repne; scasb al, byte ptr es:[rdi]"),
        ("f3c3", "rep; ret"),
    ],
)
def test_prefixes_and_special_cases(code, text):
    assert "; ".join(map(assembly, decode_all(bytes.fromhex(code)))) == text


def test_a_leading_lock_is_an_instruction_of_its_own():
    code = bytes.fromhex("90f0f71f")
    assert [(str(found), length) for found, length in (decode(code, 1), decode(code, 2))] == [
        ("LOCK_PREFIX", 1),
        ("NEG32m RDI i_0x1 %noreg i_0x0 %noreg", 2),
    ]


def test_a_lock_behind_another_prefix_stays_visible():
    instruction, length = decode(bytes.fromhex("66f0f71f"))
    assert (assembly(instruction), length) == ("lock neg word ptr [rdi]", 4)
    assert "lock" in instruction.opcode.traits
    assert encode(instruction).hex() == "f066f71f"


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("", "ends inside"),
        ("48", "ends inside"),
        ("b8010000", "ends inside"),
        ("66" * 15 + "90", "over 15 bytes"),
        ("06", "no opcode"),
        ("f30f28c1", "no opcode"),
        ("66c5f858c1", "cannot stand before"),
        ("c5f028c1", "does not take"),
        ("8ef8", "does not exist"),
        ("c4e2699000", "needs a SIB"),
    ],
)
def test_bad_code_is_refused_with_its_offset(code, reason):
    with pytest.raises(DecodingError, match=f"offset 0x1 .*{reason}"):
        decode(bytes.fromhex("90" + code), 1)


def test_random_bytes_decode_to_something_encodable_or_are_refused():
    generator = random.Random(0)
    decoded = 0
    for start in (b"", b"\x0f", b"\x62", b"\xc4", b"\xc5", b"\x8f", b"\xd5", b"\x66\x0f\x38") * 1000:
        try:
            instruction, _ = decode(start + generator.randbytes(14))
        except DecodingError:
            continue
        decoded += bool(encode(instruction) and assembly(instruction))
    assert decoded > 1500

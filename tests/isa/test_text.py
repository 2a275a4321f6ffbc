import pytest

from exegesis.errors import ExegesisError
from exegesis.isa.instruction import parse_instruction
from exegesis.isa.table import opcode
from exegesis.isa.text import assembly, signature
from tools.opcode_table.samples import Style, sample


def test_record_form_makes_the_round_trip(encodable):
    instructions = [sample(found, Style(immediate=-3)) for found in encodable[::7]]
    assert [parse_instruction(str(instruction)) for instruction in instructions] == instructions


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("ADD32ri8 EAX EAX i_0xffffffffffffffff", "ADD32ri8 EAX EAX i_0x-1"),
        (" ADD32rr  EAX\tEAX ECX ", "ADD32rr EAX EAX ECX"),
        ("KANDWrr K1 K2 K3", "KANDWkk K1 K2 K3"),
        ("BSF32rr EAX ECX", "BSF32rr EAX EAX ECX"),
    ],
)
def test_other_spellings_are_read(written, read):
    assert str(parse_instruction(written)) == read


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "unknown opcode"),
        ("ADD32r EAX", "did you mean ADD32rr"),
        ("ADD32rr EAX", "takes 3 operands"),
        ("ADD32rr EAX EAX ECXX", "unknown register 'ECXX'; did you mean ECX"),
        ("INT i_0xg", "not a hexadecimal"),
        ("INT i_0x10000000000000000", "64 bits"),
    ],
)
def test_bad_record_forms(text, message):
    with pytest.raises(ExegesisError, match=message):
        parse_instruction(text)


@pytest.mark.parametrize(
    ("record", "text"),
    [
        ("ADD32rr EAX EAX ECX", "add eax, ecx"),
        ("CMOV32rr EAX EAX ECX i_0x3", "cmovae eax, ecx"),
        ("VADDPSZrrbkz ZMM0 K1 ZMM1 ZMM2 i_0x3", "vaddps zmm0 {k1} {z}, zmm1, zmm2, {rz-sae}"),
        ("VCMPPSrri XMM0 XMM1 XMM2 i_0x1", "vcmpltps xmm0, xmm1, xmm2"),
        ("VMINMAXSDrri XMM0 XMM1 XMM2 i_0x1", "vminmaxsd xmm0, xmm1, xmm2, 1"),
        ("MOV32r0 EAX", "MOV32r0 EAX"),
        ("ADD32rr EAX EAX i_0x1", "ADD32rr EAX EAX i_0x1"),
    ],
)
def test_assembly(record, text):
    assert assembly(parse_instruction(record)) == text


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("ADD32rr", "add r32, r32"),
        ("VADDPSZrmk", "vaddps zmm {k}, zmm, m512"),
        ("VPGATHERDDYrm", "vpgatherdd ymm, m32[ymm], ymm"),
        ("JCC_1", "jcc rel8"),
        ("LEA64r", "lea r64, m"),
        ("SHL8ri", "shl r8, imm8"),
        ("PHI", ""),
    ],
)
def test_signature(name, text):
    assert signature(opcode(name)) == text


def test_every_opcode_has_a_signature(encodable):
    assert [found for found in encodable if found.mnemonic not in signature(found)] == []

import re

import capstone
import pytest

from exegesis.isa.encoder import EncodingError, encode
from exegesis.isa.instruction import parse_instruction
from exegesis.isa.text import assembly
from tools.opcode_table.samples import sample


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("ADD32rr EAX EAX ECX", "01c8"),
        ("MOV8rr AH BH", "88fc"),
        ("MOV8rr SIL AL", "4088c6"),
        ("MOV32ri EAX i_0xffffffff", "b8ffffffff"),
        ("MOV32ri EAX i_0x-1", "b8ffffffff"),
        ("MOV64ri RAX i_0x8000000000000000", "48b80000000000000080"),
        ("JCC_1 i_0x-2 i_0x5", "75fe"),
        ("JMP_4 i_0x100", "e900010000"),
        ("CALL64pcrel32 i_0x0", "e800000000"),
        ("VADDPSZrm ZMM0 ZMM1 RDI i_0x1 %noreg i_0x40 %noreg", "62f17448584701"),
    ],
)
def test_known_encodings(text, code):
    assert encode(parse_instruction(text)).hex() == code


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("ADD8rr AH AH R8B", "cannot be used with a REX prefix"),
        ("ADD8rr AH AH SIL", "cannot be used with a REX prefix"),
        ("ADD8rr_ND AH AL CL", "cannot be used with an EVEX prefix"),
        ("ADD32ri8 EAX EAX i_0x100", "too big"),
        ("ADD32ri8 EAX EAX i_0x-81", "too big"),
        ("JMP_1 i_0x80", "too big"),
        ("ADD64ri32 RAX RAX i_0x80000000", "too big"),
        ("ADD32ri8 EAX EAX i_0x-100", "too big"),
        ("MOV32rm EAX RAX i_0x1 %noreg i_0x80000000 %noreg", "too big"),
        ("MOV32rm EAX RAX i_0x1 RSP i_0x0 %noreg", "RSP cannot be an index"),
        ("MOV32rm EAX RIP i_0x1 RAX i_0x0 %noreg", "cannot be relative to RIP"),
        ("MOV32rm EAX RAX i_0x3 RCX i_0x0 %noreg", "do not suit"),
        ("VADDPSrr XMM16 XMM1 XMM2", "need an EVEX form"),
        ("ADDPSrr XMM16 XMM16 XMM2", "needs an EVEX form"),
        ("SETCCr AL i_0x10", "four bits"),
        ("ADD32rr EAX EAX i_0x1", "do not suit"),
        ("ADD32rr EAX EAX %noreg", "do not suit"),
        ("MOV32r0 EAX", "pseudo-instruction"),
    ],
)
def test_what_has_no_encoding_is_refused(text, reason):
    with pytest.raises(EncodingError, match=reason):
        encode(parse_instruction(text))


# capstone 5 prints these otherwise: a wider source, swapped operands, a 32-bit address, or no operands.
PRINTED_DIFFERENTLY = re.compile(r"(LAR|LSL|XCHG)\d+rr|MOVDIR64B32|UD1.*")


def registers_in(text):
    return re.findall(r"\b(?:[xyz]?mm\d+|k\d|r\d+[bwd]?)\b", text)


def test_capstone_finds_the_same_length_and_registers(runnable):
    disassembler = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    agreed, disagreed = 0, []
    for opcode in runnable:
        # capstone 5 does not know APX or AVX10.2, and takes some of them for older instructions.
        if {"egpr", "avx10.2"} & set(opcode.features) or PRINTED_DIFFERENTLY.fullmatch(opcode.name):
            continue
        instruction = sample(opcode)
        code = encode(instruction)
        for _, length, _, operands in disassembler.disasm_lite(code, 0, count=1):
            if length == len(code) and registers_in(operands) == registers_in(assembly(instruction)):
                agreed += 1
            else:
                disagreed.append((opcode.name, operands))
    assert agreed > 13_000
    assert disagreed == []

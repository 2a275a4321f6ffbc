import pytest

from exegesis import Block
from exegesis.isa.decoder import decode_all
from exegesis.isa.text import assembly
from exegesis.source.binary.obstacles import obstacle
from exegesis.source.binary.repeating import stagings
from exegesis.source.binary.rewinding import rewind_period, rewound
from tests.compiling import block
from tests.run.in_arena import in_worker, registers_after

pytestmark = pytest.mark.x86


def texts(snippet):
    return list(map(assembly, decode_all(snippet.code)))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("nop; call rax", "has a call"),
        ("syscall; nop", "has syscall: calls the system"),
        ("int 0x80", "has int: always traps"),
        ("hlt", "has hlt: privileged"),
        ("wrfsbase rax", "has wrfsbase: changes the state of the process"),
        ("jmp 2f; 2: nop", "has a branch before its end"),
        ("fld1", "leaves the x87 stack at another depth, so it cannot repeat"),
        ("rdtsc; mov [rdi], rax; mov rbx, [rsi]; mov [rbx], rcx", "its addresses may differ"),
        ("bts [rdi], rax; rdrand rax", "its addresses may differ"),
        ("rdrand rcx; rep stosb", "its addresses may differ"),
    ],
)
def test_blocks_that_never_run(text, reason):
    assert obstacle(block(text).body).startswith(reason)


@pytest.mark.parametrize("text", ["rdtsc; mov [rdi], rax", "fld1; fstp st(0)", "push fs; ret", "endbr64"])
def test_blocks_that_may_run(text):
    assert obstacle(block(text).body) == ""


def test_a_global_has_one_address_wherever_the_instruction_stands():
    code = bytes.fromhex("8b0500010000 8905fa000000")  # a load and a store, both of 0x1106
    load, store = texts(next(stagings(Block(code, address=0x1000))).snippet)
    assert (load, store) == (f"mov eax, dword ptr [{0x5000_1106}]", f"mov dword ptr [{0x5000_1106}], eax")


def test_a_global_is_aligned_where_the_blocks_address_is_unknown():
    [load] = next(stagings(Block(bytes.fromhex("0f280503010000")))).snippet.instructions
    assert load.operands[4] % 16 == 0


def test_pointers_have_different_page_offsets():
    registers = dict(next(stagings(block("mov eax, [rsi]; mov [rdi], eax; push rax"))).snippet.registers)
    assert len({registers[name] % 4096 for name in ("RSI", "RDI", "RSP")}) == 3


@pytest.mark.parametrize(
    "text",
    ["add rax, 32", "sub rax, 8; inc rax", "lea rax, [rax - 64]; dec ecx", "add rax, rbx"],
)
def test_rewound_registers_end_where_they_began(text):
    staging = next(stagings(block(text)))
    # The default values are small, and a register that went below zero would not show a wrong width.
    start = {"RAX": 1 << 40, "RCX": 1 << 20, "RBX": 64}
    staging = staging._replace(snippet=staging.snippet._replace(registers=tuple(start.items())))
    period = rewind_period(staging)
    code = rewound(staging, period)
    assert period >= 4
    assert len(texts(code)) == period * len(staging.lines)
    after = in_worker(registers_after, code)
    assert {name: after[name] for name in start} == start


@pytest.mark.parametrize("text", ["mov rax, [rax]", "push rax; pop rax", "add rax, rax", "add al, 1"])
def test_only_fixed_steps_are_rewound(text):
    assert rewind_period(next(stagings(block(text)))) == 0


@pytest.mark.parametrize(
    ("text", "is_recurrence"),
    [
        ("mov eax, [rdi - 64]; mov [rdi], eax; add rdi, 64", True),
        ("mov eax, [rdi]; add rdi, 64; mov [rdi], eax", True),
        ("mov eax, [rdi + 8*rcx + 16]; mov [rdi + 8*rcx], eax; dec rcx", True),
        ("mov eax, [rdi]; add rdi, 64; mov [rdi - 64], eax", False),
        ("mov eax, [rdi + 64]; mov [rdi], eax; add rdi, 64", False),
        ("mov eax, [rsi + rcx - 64]; mov [rdi + rcx], eax; add rcx, 64", False),
    ],
)
def test_a_recurrence_through_memory_is_never_rewound(text, is_recurrence):
    assert (rewind_period(next(stagings(block(text)))) == 0) == is_recurrence

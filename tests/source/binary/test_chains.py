import pytest

from tests.compiling import block

pytestmark = pytest.mark.x86


@pytest.mark.parametrize(
    ("text", "chains"),
    [
        ("imul rax, rbx; add rcx, 1; cmp rcx, rdx", ["rax: imul", "rcx: add"]),
        ("mov rax, [rax]", ["rax: mov"]),
        ("mov rax, [rbx]; add rax, 1", []),
        ("movdqu xmm2, [rax]; add rax, 16; paddd xmm0, xmm2", ["rax: add", "xmm0: paddd"]),
        ("mov rcx, rax; imul rcx, rcx; lea rdx, [rcx + 1]; lea rax, [rcx + 2]", ["rax: mov imul lea"]),
        # It takes two repetitions to come round.
        ("mov rcx, rax; mov rax, rbx; mov rbx, rcx", ["rax,rbx: mov mov mov"]),
        ("xor eax, eax; add eax, ebx", []),
        ("vpxor xmm0, xmm0, xmm0; vpcmpeqb ymm1, ymm1, ymm1", []),
        ("xor eax, ebx", ["eax: xor"]),
        ("mov al, bl", ["al: mov"]),
        ("mov eax, 1; adc eax, ebx", ["cf: adc"]),
        ("push rbx; pop rbx", ["rsp: push pop"]),
        ("2: dec ecx; jnz 2b", ["ecx: dec"]),
    ],
)
def test_loop_carried_chains(text, chains):
    assert list(map(str, block(text).chains)) == chains

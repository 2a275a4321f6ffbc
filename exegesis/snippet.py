"""The code to measure and the state that it starts from."""

from typing import NamedTuple

from exegesis.isa.instruction import Instruction

# A fixed address keeps records the same from run to run, and one below 2 GiB suits 32-bit addressing.
SCRATCH_ADDRESS = 0x7D00_0000
SCRATCH_SIZE = 1 << 20


class Memory(NamedTuple):
    """`size` bytes of the scratch block, filled with repeats of `pattern`."""

    address: int
    size: int
    pattern: bytes


class Snippet(NamedTuple):
    """One repetition of the code to measure."""

    instructions: tuple[Instruction, ...]
    code: bytes
    registers: tuple[tuple[str, int], ...] = ()
    memory: tuple[Memory, ...] = ()
    # How many of the instructions are under test. The others close chains or break dependencies.
    copies: int = 1
    # Runs every few hundred instructions, to take pointers that the snippet advances back to their start.
    rewind: bytes = b""

"""The worker's memory and the calls into native code. Only a worker process may create an Arena."""

import ctypes
import mmap
import os
import signal
import struct
from collections.abc import Iterable, Sequence

from exegesis.errors import ExegesisError
from exegesis.run import driver, layout
from exegesis.run.assemble import assemble
from exegesis.run.clocks import Clock
from exegesis.run.frame import Kernel
from exegesis.snippet import SCRATCH_ADDRESS, SCRATCH_SIZE, Memory

HANG_SECONDS = 5
FAULTS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE, signal.SIGTRAP, signal.SIGSYS)
_MAP_FIXED_NOREPLACE = 0x100000
_SA_SIGINFO, _SA_ONSTACK = 4, 0x0800_0000
_DATA = mmap.PROT_READ | mmap.PROT_WRITE
_CACHE_LINE = 64

libc = ctypes.CDLL(None, use_errno=True)
libc.mmap.restype = ctypes.c_void_p
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]


class BenchmarkError(Exception):
    """One benchmark cannot give a result. It becomes an error record, and the run goes on."""


class Fault(BenchmarkError):
    """The code under test raised a signal."""

    def __init__(self, signal_number: int, address: int, instruction_address: int) -> None:
        super().__init__(signal_number, address, instruction_address)
        self.signal_number = signal_number
        self.address = address
        self.instruction_address = instruction_address

    def __str__(self) -> str:
        return f"snippet crashed while running: {signal.strsignal(self.signal_number)}"


def map_fixed(address: int, size: int, protection: int = _DATA, file: int = -1) -> None:
    """Map fresh memory, or a shared file, at exactly this address, without replacing what is there."""
    sharing = mmap.MAP_SHARED if file >= 0 else mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    if libc.mmap(address, size, protection, sharing | _MAP_FIXED_NOREPLACE, file, 0) != address:
        raise ExegesisError(f"cannot map {size} bytes at {address:#x}: {os.strerror(ctypes.get_errno())}")


def write(address: int, data: bytes) -> None:
    ctypes.memmove(address, data, len(data))


class Arena:
    """Loads kernels and samples them."""

    def __init__(self) -> None:
        map_fixed(SCRATCH_ADDRESS, SCRATCH_SIZE)
        map_fixed(layout.CONTROL, layout.CONTROL_SIZE)
        map_fixed(layout.DRIVER, layout.DRIVER_SIZE, _DATA | mmap.PROT_EXEC)
        map_fixed(layout.CODE, layout.CODE_SIZE, _DATA | mmap.PROT_EXEC)
        write(layout.DRIVER, assemble(driver.DRIVER))
        write(layout.RECOVERY, assemble(driver.RECOVERY))
        write(layout.FAULT_HANDLER, assemble(driver.FAULT_HANDLER))
        control = (ctypes.c_char * layout.CONTROL_SIZE).from_address(layout.CONTROL)
        self._words = memoryview(control).cast("B").cast("q")
        self._set(layout.READ_CLOCK, layout.CLOCK_CODE)
        self._drive = ctypes.CFUNCTYPE(None)(layout.DRIVER)
        self._clock: Clock | None = None
        self._kept = self._free = layout.CODE
        _catch_faults()

    def load(self, kernel: Kernel) -> int:
        """Copy a kernel into executable memory, its loop on a cache line of its own, and return its entry."""
        entry = self._free + -(self._free + kernel.loop_offset) % _CACHE_LINE
        if entry + len(kernel.code) > layout.CODE + layout.CODE_SIZE:
            raise BenchmarkError(f"the repeated code is larger than {layout.CODE_SIZE >> 20} MiB")
        write(entry, kernel.code)
        self._free = entry + len(kernel.code) + _CACHE_LINE
        return entry

    def keep_loaded(self) -> None:
        """Protect the kernels loaded so far from `unload`."""
        self._kept = self._free

    def unload(self) -> None:
        self._free = self._kept

    def fill(self, memory: Iterable[Memory]) -> None:
        for address, size, pattern in memory:
            write(address, (pattern * (size // len(pattern) + 1))[:size])

    def sample(self, clock: Clock, schedule: Sequence[tuple[int, int]], rounds: int) -> list[int]:
        """Run each (entry, iterations) in turn, `rounds` times; return `clock.words` numbers for each run."""
        count = rounds * len(schedule) * clock.words
        if 8 * count > layout.SAMPLES_SIZE:
            raise BenchmarkError(f"{rounds} repeats are more than the sample buffer holds")
        if clock is not self._clock:
            write(layout.CLOCK_CODE, assemble(clock.reader))
            self._set(layout.COUNTER_FILE, clock.file)
            self._set(layout.READING_WORDS, clock.words)
            self._clock = clock
        table = [word for entry in schedule for word in entry]
        write(layout.SCHEDULE, struct.pack(f"{len(table) + 1}q", *table, 0))
        self._set(layout.ROUNDS, rounds)
        # The alarm's default action ends a worker that hangs, even one whose parent is gone.
        signal.alarm(HANG_SECONDS)
        self._drive()
        signal.alarm(0)
        if number := self._get(layout.FAULT_SIGNAL):
            raise Fault(number, self._get(layout.FAULT_ADDRESS) % 2**64, self._get(layout.FAULT_INSTRUCTION))
        first = (layout.SAMPLES - layout.CONTROL) // 8
        return self._words[first : first + count].tolist()

    def _get(self, offset: int) -> int:
        return self._words[offset // 8]

    def _set(self, offset: int, value: int) -> None:
        self._words[offset // 8] = value


def _catch_faults() -> None:
    """Handle faults on a stack of their own, since a snippet may point RSP anywhere."""
    stack = struct.pack("PiN", layout.SIGNAL_STACK, 0, layout.SIGNAL_STACK_SIZE)
    action = struct.pack("P128siP", layout.FAULT_HANDLER, b"", _SA_SIGINFO | _SA_ONSTACK, 0)
    if libc.sigaltstack(stack, None) or any(libc.sigaction(number, action, None) for number in FAULTS):
        raise ExegesisError(f"cannot install the fault handler: {os.strerror(ctypes.get_errno())}")

"""What closing instructions cost on this CPU. Each is measured by its own chain, once for each worker."""

from typing import NamedTuple

from exegesis.generate import paths, serial
from exegesis.generate.closers import Closer
from exegesis.generate.draft import Target
from exegesis.isa.table import opcode as opcode_named
from exegesis.measure.bench import Bench
from exegesis.timing import Estimate

_ATTEMPTS = 4
# A round trip within this share of one cycle for each instruction has no room for a slower one.
_TIGHT = 1.1
_COMPARISONS = ("CMP8ri", "CMP32ri8")
# On any CPU one of the two takes a cycle: CMOV takes two before Broadwell, and SETcc on some later cores.
_FLAG_READERS = (Closer("SETCCr", "ZF -> op0"), Closer("CMOV64rr", "ZF -> op0"))


class Cost(NamedTuple):
    """A closing instruction's latency. Where it cannot be separated, `cycles` is the least possible."""

    cycles: float
    low: float
    high: float
    known: bool
    # False if it is unknown only because the core was busy.
    trusted: bool = True


def cost_of(bench: Bench, closer: Closer) -> Cost:
    if closer.opcode in _COMPARISONS:
        return min(
            (_share(*_round_trip(bench, reader)) for reader in _FLAG_READERS),
            key=lambda cost: (not cost.known, cost.high),
        )
    total, parts = _round_trip(bench, closer)
    if (
        closer in _FLAG_READERS
        and total.trusted
        and (compare := cost_of(bench, Closer(_COMPARISONS[0], ""))).known
    ):
        return Cost(
            total.cycles - compare.cycles, total.low - compare.high, total.high - compare.low, known=True
        )
    return _share(total, parts)


def _share(total: Estimate, parts: int) -> Cost:
    """One instruction's part of a round trip. Nothing crosses between register files in under a cycle."""
    if total.trusted and (parts == 1 or total.cycles < _TIGHT * parts):
        return Cost(total.cycles / parts, total.low / parts, total.high / parts, known=True)
    return Cost(1, 1, max(1, total.high - (parts - 1)), known=False, trusted=total.trusted)


def _round_trip(bench: Bench, closer: Closer) -> tuple[Estimate, int]:
    """The cycles from one copy of the closer to the next, and the instructions on the way."""
    if closer in bench.known:
        known: tuple[Estimate, int] = bench.known[closer]
        return known
    opcode = opcode_named(closer.opcode)
    path = next(path for path in paths.all_paths(opcode) if str(path) == closer.path)
    chain = serial.chain(opcode, path, Target(bench.features))
    # Many results rest on this one, so it is the median of several.
    attempts = sorted(bench.time(chain.snippet, is_chain=True) for _ in range(_ATTEMPTS))
    trusted = [attempt for attempt in attempts if attempt.trusted]
    total = trusted[(len(trusted) - 1) // 2] if trusted else attempts[0]
    copies = chain.snippet.copies
    trip = (
        total._replace(cycles=total.cycles / copies, low=total.low / copies, high=total.high / copies),
        1 + len(chain.closers),
    )
    if trusted:
        bench.known[closer] = trip
    return trip

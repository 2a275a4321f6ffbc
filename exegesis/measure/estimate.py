"""From raw samples to cycles. Pure, so that it can be tested on recorded and simulated machines.

A round times seven windows:

    reference (short), reference (long), probe, code (short), probe, code (long), probe

The reference is a chain of known length in cycles, which converts the clock's ticks. The probe is a run of
NOPs, which slows as soon as the core's other thread does anything. The difference between the long and
the short window cancels every fixed cost. A batch of rounds gives one Reading, and Readings give an Estimate.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

WINDOWS_PER_ROUND = 7
# Samples of one undisturbed duration differ by a clock step, and by this share.
_JITTER = 0.01
# A probe this much over its best, and a clock step, still counts as undisturbed.
_QUIET_MARGIN = 1.05
_FEWEST_QUIET_WINDOWS = 4
FEWEST_READINGS = 4
# No interval is narrower than this share either side: the reference and code placement are no better.
_SYSTEMATIC_ERROR = 0.01
# Readings whose middle half spans less than these shares have settled, or can at least be trusted.
_SETTLED, _TRUSTED = 0.015, 0.05
# Set-up and pipeline fill are at most this share of an ordinary window.
_FIXED_COST = 0.15
# Code that issues this share of what the probe does is limited by the front end.
_FRONT_END_SHARE = 0.85
# A neighbour adds at most this share to a chain. Samples further below its centre are another regime.
_CHAIN_SENSITIVITY = 0.08


class Scale(NamedTuple):
    """What the clock and the fixed kernels are like."""

    # The smallest step of the clock, in its own ticks.
    step: float
    # The cycles in the short and the long reference.
    reference: tuple[float, float]
    probe_instructions: int
    counts_cycles: bool = False


class Reading(NamedTuple):
    """One batch. Cycles are for one repetition of the code."""

    cycles: float
    # The typical cycles of the whole batch, disturbed windows included.
    typical: float
    # Both windows together, per repetition: lowest where the batch was least disturbed.
    load: float
    # True if `cycles` comes from windows between undisturbed probes.
    quiet: bool
    # False if the core's clock changed during the batch.
    steady: bool
    # The best cycles per NOP, and the share of probes that reached it.
    probe: float
    probe_share: float


class Estimate(NamedTuple):
    cycles: float
    low: float
    high: float
    # More samples would not change it.
    settled: bool = True
    trusted: bool = True
    limited_by: str = ""
    # Why it is not trusted.
    doubt: str = ""
    # The core was quiet, but the code varies by itself or takes long to reach its steady state.
    needs_longer_windows: bool = False


def lowest_cluster(ordered: Sequence[float], step: float) -> tuple[float, int]:
    """The mean and size of the fastest group of samples. A mean resolves far less than one clock step."""
    anchor = ordered[len(ordered) // 32]
    count = bisect_right(ordered, anchor * (1 + _JITTER) + step)
    return sum(ordered[:count]) / count, count


def central_cluster(ordered: Sequence[float], step: float) -> float:
    """The mean of the samples around the median."""
    median = ordered[len(ordered) // 2]
    reach = 2 * _JITTER * median + step
    members = ordered[bisect_left(ordered, median - reach) : bisect_right(ordered, median + reach)]
    return sum(members) / len(members)


def clock_step(samples: Sequence[int]) -> float:
    """The clock's resolution, from samples of many different durations."""
    values = sorted(set(samples))
    gaps = sorted(later - earlier for earlier, later in pairwise(values[: len(values) * 3 // 4 + 1]))
    # A step that is no whole number of ticks gives gaps of 1 beside the true ones.
    return gaps[len(gaps) * 3 // 4] + 1 if gaps else 1


def ticks_per_cycle(short: Sequence[int], long: Sequence[int], scale: Scale) -> tuple[float, float, bool]:
    """From the references: the length of a cycle, the fixed cost of a window, and whether they held."""
    short_ticks, _ = lowest_cluster(sorted(short), scale.step)
    long_ticks, count = lowest_cluster(sorted(long), scale.step)
    short_cycles, long_cycles = scale.reference
    ticks = 1.0 if scale.counts_cycles else (long_ticks - short_ticks) / (long_cycles - short_cycles)
    return ticks, short_ticks - ticks * short_cycles, 2 * count >= len(long)


def read_batch(
    samples: Sequence[int], repetitions: tuple[int, int], scale: Scale, best_probe: float
) -> Reading | None:
    """Reduce a batch whose windows ran these many repetitions. None if the clock made no sense."""
    reference_short, reference_long, before, short, between, long, after = (
        samples[column::WINDOWS_PER_ROUND] for column in range(WINDOWS_PER_ROUND)
    )
    ticks, overhead, steady = ticks_per_cycle(reference_short, reference_long, scale)
    if ticks <= 0:
        return None
    step = scale.step
    probes = sorted([*before, *between, *after])
    probe_ticks, probe_count = lowest_cluster(probes, step)
    probe = (probe_ticks - overhead) / ticks / scale.probe_instructions

    limit = overhead + _QUIET_MARGIN * min(best_probe, probe) * ticks * scale.probe_instructions + step
    quiet_short = [
        time for a, time, b in zip(before, short, between, strict=True) if a <= limit and b <= limit
    ]
    quiet_long = [time for a, time, b in zip(between, long, after, strict=True) if a <= limit and b <= limit]
    quiet = min(len(quiet_short), len(quiet_long)) >= _FEWEST_QUIET_WINDOWS

    short, long = sorted(short), sorted(long)
    if quiet and 2 * len(quiet_long) >= len(long):
        # Nothing disturbed the code, so its own variation is part of the answer.
        best_short, best_long = (central_cluster(sorted(times), step) for times in (quiet_short, quiet_long))
    elif quiet:
        # The neighbour may have come and gone between two probes.
        best_short, best_long = (
            lowest_cluster(sorted(times), step)[0] for times in (quiet_short, quiet_long)
        )
    else:
        best_short, best_long = lowest_cluster(short, step)[0], lowest_cluster(long, step)[0]
    span = ticks * (repetitions[1] - repetitions[0])
    return Reading(
        cycles=(best_long - best_short) / span,
        typical=(central_cluster(long, step) - central_cluster(short, step)) / span,
        load=(best_long + best_short - 2 * overhead) / ticks / sum(repetitions),
        quiet=quiet,
        steady=steady,
        probe=probe,
        probe_share=probe_count / len(probes),
    )


def estimate(readings: Sequence[Reading], instructions: int, best_probe: float, is_chain: bool) -> Estimate:
    """Combine readings of a snippet of this many instructions."""
    steady = [reading for reading in readings if reading.steady]
    usable = steady if len(steady) >= min(FEWEST_READINGS, len(readings)) else readings
    quiet = [reading for reading in usable if reading.quiet]
    if len(quiet) >= min(FEWEST_READINGS, len(readings)):
        result = _summarise(
            [reading.cycles for reading in quiet], "its readings disagree, even on a quiet core"
        )
        front_end = _at_front_end_rate(result.cycles, instructions, best_probe)
        # The whole windows are a second estimate, which differs where their fixed cost is out of proportion.
        unconfirmed = (
            abs(min(reading.load for reading in quiet) - result.cycles) > _FIXED_COST * result.cycles
        )
        return result._replace(
            limited_by="front end" if front_end else "",
            needs_longer_windows=unconfirmed or not result.settled,
        )

    best = sorted(usable, key=lambda reading: reading.load)[: max(FEWEST_READINGS, len(usable) // 4)]
    result = _summarise([reading.cycles for reading in best], "another thread kept the core busy")
    typical = _summarise([reading.typical for reading in usable], "another thread kept the core busy")
    slowdown = typical.cycles / result.cycles - 1 if result.cycles > 0 else 1
    if is_chain and slowdown > _CHAIN_SENSITIVITY and typical.settled:
        # Some chains speed up while a neighbour starves the scheduler. The sustained figure is the answer.
        result, slowdown = typical, 0
    if _at_front_end_rate(result.cycles, instructions, min(reading.probe for reading in best)):
        # The code ran as fast as the neighbour let anything run, so it may be faster alone.
        floor = min(result.low, instructions * best_probe)
        return result._replace(
            low=floor,
            settled=False,
            trusted=False,
            limited_by="neighbour",
            doubt="another thread took part of the front end",
        )
    if not result.trusted:
        doubt = result.doubt if usable is steady else "the core's clock kept changing"
        return result._replace(limited_by="neighbour", doubt=doubt)
    # Only code that the neighbour does not slow can settle without a quiet moment.
    unaffected = is_chain and slowdown < _TRUSTED
    return result._replace(
        low=result.low * (1 - min(_TRUSTED, max(0, slowdown) / 4)), settled=result.settled and unaffected
    )


def _summarise(values: list[float], doubt: str) -> Estimate:
    """The mean of the middle half, in an interval as wide either side as that half."""
    values = sorted(values)
    middle = values[len(values) // 4 : len(values) - len(values) // 4]
    cycles = max(0.0, sum(middle) / len(middle))
    spread = middle[-1] - middle[0]
    # Among few readings, an outlier is too large a share to ignore.
    settled = spread <= _SETTLED * cycles and (
        len(values) >= 2 * FEWEST_READINGS or values[-1] - values[0] <= 2 * _SETTLED * cycles
    )
    reach = max(spread, _SYSTEMATIC_ERROR * cycles)
    trusted = spread <= _TRUSTED * cycles
    return Estimate(
        cycles, max(0.0, cycles - reach), cycles + reach, settled, trusted, doubt="" if trusted else doubt
    )


def _at_front_end_rate(cycles: float, instructions: int, probe: float) -> bool:
    return instructions * probe >= _FRONT_END_SHARE * cycles

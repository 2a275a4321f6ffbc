"""Timing as llvm-exegesis's repetition and aggregation flags prescribe it."""

import math

from exegesis.measure.bench import Bench
from exegesis.measure.readings import WINDOWS_PER_ROUND, central_cluster, ticks_per_cycle
from exegesis.measure.settings import Repetition
from exegesis.run.arena import BenchmarkError
from exegesis.run.frame import Frame
from exegesis.snippet import Snippet
from exegesis.timing import Estimate

_DEFAULT_REPEAT_COUNT = 30
_DEFAULT_LOOP_BODY = 256
# In cycles a second. It sizes the calls into native code, so that a long run is not taken for a hang.
_SLOWEST_CLOCK = 1e9
_ROUNDS_WITH_WARM_UP = 3
_ROUNDS_PER_CALL = 1000
# Readings further apart than this share were disturbed.
_AGREEMENT = 0.05


def time_as_prescribed(
    bench: Bench, snippet: Snippet, repetition: Repetition, expected_cycles: float
) -> tuple[Estimate, list[float]]:
    """The aggregated cycles of one repetition, and each reading."""
    if repetition.mode == "min":
        both = [
            time_as_prescribed(bench, snippet, repetition._replace(mode=mode), expected_cycles)
            for mode in ("duplicate", "loop")
        ]
        return min(both, key=lambda timing: timing[0].cycles)
    readings = _readings(bench, snippet, repetition, expected_cycles)
    ordered = sorted(readings)
    median = ordered[len(ordered) // 2]
    by_name = {
        "min": ordered[0],
        "min-variance": ordered[0],
        "max": ordered[-1],
        "mean": sum(ordered) / len(ordered),
    }
    cycles = (
        by_name[repetition.aggregation]
        if repetition.aggregation
        else central_cluster(ordered, _AGREEMENT * median)
    )
    trusted = (
        ordered[len(ordered) * 3 // 4] - ordered[0] <= 2 * _AGREEMENT * median
        and abs(cycles - median) <= _AGREEMENT * median
    )
    low, high = min(cycles, ordered[0]), max(cycles, ordered[len(ordered) * 3 // 4])
    doubt = "" if trusted else "the prescribed readings disagree"
    return Estimate(cycles, low * 0.99, high * 1.01, trusted=trusted, doubt=doubt), readings


def _readings(bench: Bench, snippet: Snippet, repetition: Repetition, expected_cycles: float) -> list[float]:
    instructions = repetition.instructions
    runs, repetitions = _load(bench, bench.frame(snippet), repetition, instructions)
    wanted = repetition.repeat_count or _DEFAULT_REPEAT_COUNT
    # A round runs the prescribed length up to three times.
    round_seconds = 3 * repetitions * expected_cycles / _SLOWEST_CLOCK
    per_call = max(1, int(min(_ROUNDS_PER_CALL, 1 / max(round_seconds, 1e-9))))
    scale, columns = bench.calibration.scale, WINDOWS_PER_ROUND
    readings: list[float] = []
    while len(readings) < wanted:
        samples = bench.sample(
            runs, min(per_call, max(wanted, _DEFAULT_REPEAT_COUNT)), int(_ROUNDS_WITH_WARM_UP * round_seconds)
        )
        ticks = samples and ticks_per_cycle(samples[::columns], samples[1::columns], scale)[0]
        if not samples or not ticks or ticks < 0:
            raise BenchmarkError("the clock did not run throughout the samples")
        baseline = central_cluster(sorted(samples[3::columns]), scale.step)
        readings += [max(0.0, time - baseline) / ticks / repetitions for time in samples[5::columns]]
    return readings[:wanted]


def _load(
    bench: Bench, frame: Frame, repetition: Repetition, instructions: int
) -> tuple[list[tuple[int, int]], int]:
    """A baseline run and a measured run, and how many more repetitions the second makes."""
    mode = repetition.mode or "middle-half-loop"
    length = max(1, len(frame.snippet.instructions))
    wanted = math.ceil(instructions / length)
    if mode.endswith("duplicate"):
        first = wanted if mode.startswith("middle-half") else 0
        return [
            (bench.arena.load(frame.kernel(count, loop=False)), 1) for count in (first, first + wanted)
        ], wanted
    size = _DEFAULT_LOOP_BODY if repetition.loop_body_size is None else repetition.loop_body_size
    body = max(1, math.ceil(size / length))
    iterations = math.ceil(wanted / body)
    loop = bench.arena.load(frame.kernel(body))
    if mode == "loop":
        return [(bench.arena.load(frame.kernel(0, loop=False)), 1), (loop, iterations)], body * iterations
    return [(loop, iterations), (loop, 2 * iterations)], body * iterations

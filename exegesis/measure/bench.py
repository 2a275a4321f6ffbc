"""A worker's instrument: it times snippets, sampling until the estimate settles."""

import math
import os
import resource
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from exegesis import cache
from exegesis.measure import estimate
from exegesis.measure.calibration import Run, calibrate
from exegesis.measure.estimate import Estimate, Reading
from exegesis.run import host
from exegesis.run.arena import Arena, BenchmarkError, libc
from exegesis.run.clocks import open_clock
from exegesis.run.frame import Frame
from exegesis.snippet import Snippet

# A loop of this many instructions stays in the uop cache, and its branch costs next to nothing.
_BLOCK_BODY = 256
_CHAIN_REPETITIONS = 32
_LONG_OVER_SHORT = 3
# Batches cycle through these window lengths, so an artefact of one length shows as disagreement.
_STRETCHES = (1.0, 1.2, 1.4)
_MOST_ROUNDS, _FEWEST_ROUNDS = 40, 6
_WARM_UP_ROUNDS = 2
_BATCHES, _LONG_BATCHES, _SPARE_BATCHES = 20, 8, 10
_LONGER_WINDOWS = 16


class Loop(NamedTuple):
    entry: int
    # The repetitions of the snippet in one iteration, and roughly what that costs.
    repetitions: int
    cycles: float


class Bench:
    def __init__(self, clock_name: str) -> None:
        self.features = host.host().features
        self.arena = Arena()
        self.clock = open_clock(clock_name)
        self.calibration = calibrate(self.arena, self.clock, self.features)
        # Results that other measurements build on, such as the cost of closing instructions.
        self.known: dict[Any, Any] = {}
        # The most batches for one estimate, as a multiple of the usual number.
        self.effort = 1
        # A run on a busy core may never see the probe undisturbed, so its best is kept between runs.
        self._core_kind = (
            f"{host.host().identity} {clock_name} {os.sched_getaffinity(0) <= host.efficiency_cpus()}"
        )
        self.best_probe: float = cache.load("probe", self._core_kind) or math.inf
        self._recent_probes: deque[float] = deque(maxlen=32)

    def frame(self, snippet: Snippet) -> Frame:
        """Make room for a snippet's kernels, and fill its memory."""
        self.arena.unload()
        self.arena.fill(snippet.memory)
        return Frame(snippet, self.features)

    def run_once(self, snippet: Snippet) -> None:
        entry = self.arena.load(self.frame(snippet).kernel(_CHAIN_REPETITIONS))
        self.arena.sample(self.clock, [(entry, 2)], 1)

    def time(self, snippet: Snippet, *, is_chain: bool = False, rough: bool = False) -> Estimate:
        """The cycles of one repetition. A rough estimate takes a single batch."""
        loop = self._load_loop(snippet, is_chain)
        window = self.calibration.window
        result = self._settle(snippet, loop, window, is_chain, 1 if rough else _BATCHES * self.effort)
        if result.needs_longer_windows and not rough:
            longer = _LONGER_WINDOWS * self.effort * max(window, min(loop.cycles, _LONGER_WINDOWS * window))
            return self._settle(snippet, loop, longer, is_chain, _LONG_BATCHES)
        return result

    def _settle(self, snippet: Snippet, loop: Loop, window: float, is_chain: bool, batches: int) -> Estimate:
        readings: list[Reading] = []
        result = None
        for batch in range(batches + _SPARE_BATCHES):
            iterations = math.ceil(_STRETCHES[batch % len(_STRETCHES)] * window / loop.cycles)
            lengths = iterations, _LONG_OVER_SHORT * iterations
            affordable = 2 * _MOST_ROUNDS * self.calibration.window / (iterations * loop.cycles)
            reading = self.read(
                [(loop.entry, length) for length in lengths],
                (lengths[0] * loop.repetitions, lengths[1] * loop.repetitions),
                max(_FEWEST_ROUNDS, min(_MOST_ROUNDS, round(affordable))),
            )
            readings += [reading] if reading else []
            if reading and len(readings) >= min(batches, estimate.FEWEST_READINGS):
                result = estimate.estimate(readings, len(snippet.instructions), self.best_probe, is_chain)
                if result.settled or len(readings) >= batches:
                    break
        if result is None:
            raise BenchmarkError("nearly every batch of samples was interrupted")
        return result

    def sample(self, runs: Sequence[Run], rounds: int) -> list[int] | None:
        """Time a short and a long run among references and probes. None if the counters were taken away."""
        references, probe = self.calibration.references, self.calibration.probe
        schedule = [*references, probe, runs[0], probe, runs[1], probe]
        counts = self.clock.counts(self.arena.sample(self.clock, schedule, _WARM_UP_ROUNDS + rounds))
        return counts and counts[_WARM_UP_ROUNDS * len(schedule) :]

    def read(self, runs: Sequence[Run], repetitions: tuple[int, int], rounds: int) -> Reading | None:
        before = _placement()
        samples = self.sample(runs, rounds)
        after = _placement()
        reading = samples and estimate.read_batch(
            samples, repetitions, self.calibration.scale, self.best_probe
        )
        if not reading or before[0] != after[0]:
            return None
        if reading.steady:
            self._learn_probe(reading)
        # After another task has had the core, its clock and caches are not as they were.
        return reading if before == after else reading._replace(steady=False)

    def _load_loop(self, snippet: Snippet, is_chain: bool) -> Loop:
        """Load a loop whose iteration fits a window."""
        frame = self.frame(snippet)
        repetitions = max(1, _BLOCK_BODY // max(1, len(snippet.instructions)))
        if is_chain:
            repetitions = min(repetitions, _CHAIN_REPETITIONS)
        entry = self.arena.load(frame.kernel(repetitions))
        cycles = self._rough_iteration(entry)
        if cycles > self.calibration.window and repetitions > 1:
            fewer = max(1, int(repetitions * self.calibration.window / cycles / 2))
            return Loop(self.arena.load(frame.kernel(fewer)), fewer, cycles * fewer / repetitions)
        return Loop(entry, repetitions, cycles)

    def _rough_iteration(self, entry: int) -> float:
        # Every window's fixed cost is about a sixth of it, so this many iterations show through the noise.
        extra = math.ceil(self.calibration.window / 200)
        schedule = [*self.calibration.references, (entry, 1), (entry, 1 + extra)]
        counts = self.clock.counts(self.arena.sample(self.clock, schedule, 3)) or [0] * len(schedule)
        short, long, once, more = (min(counts[at :: len(schedule)]) for at in range(len(schedule)))
        short_cycles, long_cycles = self.calibration.scale.reference
        cycles = (more - once) / extra * (long_cycles - short_cycles) / max(1, long - short)
        # No CPU runs a loop faster than its front end.
        return max(cycles, _BLOCK_BODY / 16)

    def _learn_probe(self, reading: Reading) -> None:
        """Lower the best probe once several batches agree on it, so that no single glitch can."""
        if reading.probe_share < 0.05:
            return
        self._recent_probes.append(reading.probe)
        if reading.probe < 0.97 * self.best_probe and len(self._recent_probes) >= 3:
            third_best = sorted(self._recent_probes)[2]
            if third_best < 0.97 * self.best_probe:
                self.best_probe = third_best
                cache.store("probe", self._core_kind, third_best)


def _placement() -> tuple[int, int]:
    """The CPU that the thread is on, and how often it has been preempted."""
    return libc.sched_getcpu(), resource.getrusage(resource.RUSAGE_THREAD).ru_nivcsw

"""A worker's instrument: it times snippets, sampling until the estimate settles."""

import math
from collections.abc import Sequence
from typing import Any

from exegesis import cache
from exegesis.measure.calibration import Run, calibrate
from exegesis.measure.estimate import Floor
from exegesis.measure.readings import Reading, read_batch
from exegesis.measure.sampling import FloorTracker, Loop, settle
from exegesis.run import host
from exegesis.run.arena import Arena, BenchmarkError, libc
from exegesis.run.clocks import open_clock
from exegesis.run.frame import Frame
from exegesis.snippet import Snippet
from exegesis.timing import Estimate

# A loop of this many instructions stays in the uop cache, and its branch costs next to nothing.
_BLOCK_BODY = 256
_CHAIN_REPETITIONS = 32
_WARM_UP_ROUNDS = 2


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
        self.core_kind = f"{host.core_kind()} {clock_name}"
        self._stored_floor = Floor(*cache.load("probe-floor", self.core_kind) or ())
        self._tracker = FloorTracker(self._stored_floor)

    @property
    def best_probe(self) -> float:
        """The fewest cycles per NOP seen on this kind of core."""
        return self._tracker.floor.cycles

    def frame(self, snippet: Snippet) -> Frame:
        """Make room for a snippet's kernels, and fill its memory."""
        self.arena.make_room(snippet)
        return Frame(snippet, self.features)

    def run_once(self, snippet: Snippet) -> None:
        entry = self.arena.load(self.frame(snippet).kernel(_CHAIN_REPETITIONS))
        self.arena.sample(self.clock, [(entry, 2)], 1)

    def time(self, snippet: Snippet, *, is_chain: bool = False, rough: bool = False) -> Estimate:
        """The cycles of one repetition. A rough estimate takes a single batch."""
        return self.time_loop(*self._load_loop(snippet, is_chain), rough=rough)

    def time_loop(self, entry: int, loop: Loop, *, rough: bool = False) -> Estimate:
        """The same, for a kernel that is already loaded."""

        def sample(iterations: tuple[int, int], rounds: int) -> Reading | None:
            repetitions = iterations[0] * loop.repetitions, iterations[1] * loop.repetitions
            return self.read([(entry, count) for count in iterations], repetitions, rounds)

        result = settle(sample, loop, self.calibration.window, self._tracker, 0 if rough else self.effort)
        if self._tracker.floor != self._stored_floor:
            self._stored_floor = self._tracker.floor
            cache.store("probe-floor", self.core_kind, self._stored_floor)
        if result is None:
            raise BenchmarkError("nearly every batch of samples was interrupted")
        return result

    def sample(self, runs: Sequence[Run], rounds: int, expected_seconds: int = 0) -> list[int] | None:
        """Time a short and a long run among references and probes. None if the counters were taken away."""
        references, probe = self.calibration.references, self.calibration.probe
        schedule = [*references, probe, runs[0], probe, runs[1], probe]
        counts = self.clock.counts(
            self.arena.sample(self.clock, schedule, _WARM_UP_ROUNDS + rounds, expected_seconds)
        )
        return counts and counts[_WARM_UP_ROUNDS * len(schedule) :]

    def read(self, runs: Sequence[Run], repetitions: tuple[int, int], rounds: int) -> Reading | None:
        before = _placement()
        samples = self.sample(runs, rounds)
        after = _placement()
        reading = samples and read_batch(samples, repetitions, self.calibration.scale, self.best_probe)
        if not reading or before[0] != after[0]:
            return None
        # After another task has had the core, its clock and caches are not as they were.
        return reading if before == after else reading._replace(steady=False)

    def _load_loop(self, snippet: Snippet, is_chain: bool) -> tuple[int, Loop]:
        """Load a loop whose iteration fits a window, and return its entry too."""
        frame = self.frame(snippet)
        repetitions = max(1, _BLOCK_BODY // max(1, len(snippet.instructions)))
        if is_chain:
            repetitions = min(repetitions, _CHAIN_REPETITIONS)
        entry = self.arena.load(frame.kernel(repetitions))
        cycles = self._rough_iteration(entry)
        if cycles > self.calibration.window and repetitions > 1:
            fewer = max(1, int(repetitions * self.calibration.window / cycles / 2))
            entry, cycles, repetitions = (
                self.arena.load(frame.kernel(fewer)),
                cycles * fewer / repetitions,
                fewer,
            )
        return entry, Loop(len(snippet.instructions), repetitions, cycles, is_chain)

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


def _placement() -> tuple[int, int]:
    """The CPU that the thread is on, and how often it has been preempted."""
    import resource

    return libc.sched_getcpu(), resource.getrusage(resource.RUSAGE_THREAD).ru_nivcsw

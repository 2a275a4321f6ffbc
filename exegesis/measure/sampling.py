"""Decides how long to sample, and with what windows. Pure: the machine is behind `Sampler`."""

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from exegesis.measure.estimate import FEWEST_READINGS, Estimate, Floor, estimate
from exegesis.measure.readings import Reading

_LONG_OVER_SHORT = 3
# Batches cycle through these window lengths, so an artefact of one length shows as disagreement.
_STRETCHES = (1.0, 1.2, 1.4)
_MOST_ROUNDS, _FEWEST_ROUNDS = 40, 6
_BATCHES, _LONG_BATCHES, _SPARE_BATCHES = 28, 8, 10
_LONGER_WINDOWS = 16
# Shorter windows fit into more of a neighbour's pauses.
_SHORTER_WINDOWS = 0.45


class Loop(NamedTuple):
    """The code being sampled."""

    # The instructions of one repetition, the repetitions of one iteration, and roughly its cycles.
    instructions: int
    repetitions: int
    cycles: float
    is_chain: bool = False


class FloorTracker:
    """Learns how fast the probe runs when it has the core to itself."""

    def __init__(self, floor: Floor) -> None:
        self.floor = floor
        self._recent: deque[float] = deque(maxlen=256)

    def observe(self, reading: Reading) -> None:
        if not reading.steady:
            return
        self._recent.append(reading.probe)
        best = self.floor.cycles
        if reading.probe_held and reading.probe < 1.1 * best and not self.floor.confirmed:
            # Many probes resolve the figure better than a lucky few.
            self.floor = Floor(reading.probe, confirmed=True)
        elif reading.probe < (0.85 if self.floor.confirmed else 0.97) * best and len(self._recent) >= 3:
            # Three batches must agree, so that no single glitch can lower it.
            third_best = sorted(self._recent)[2]
            if third_best < (0.85 if self.floor.confirmed else 0.97) * best:
                self.floor = Floor(third_best)


# Takes the iterations of the short and the long window, and the rounds. Gives None for a spoilt batch.
Sampler = Callable[[tuple[int, int], int], Reading | None]


def settle(sample: Sampler, loop: Loop, window: float, tracker: FloorTracker, effort: int) -> Estimate | None:
    """Sample until the estimate settles or the effort is spent. An effort of 0 takes a single batch."""

    def run(length: float, batches: int) -> Estimate | None:
        readings: list[Reading] = []
        result = None
        for batch in range(batches + _SPARE_BATCHES):
            disturbed = result and not loop.is_chain and not any(reading.calm for reading in readings[-3:])
            stretch = _STRETCHES[batch % len(_STRETCHES)] * (_SHORTER_WINDOWS if disturbed else 1)
            iterations = math.ceil(stretch * length / loop.cycles)
            affordable = round(2 * _MOST_ROUNDS * window / (iterations * loop.cycles))
            reading = sample(
                (iterations, _LONG_OVER_SHORT * iterations),
                max(_FEWEST_ROUNDS, min(_MOST_ROUNDS, affordable)),
            )
            if not reading:
                continue
            tracker.observe(reading)
            readings.append(reading)
            # Pooling windows is slow, so after the first few it is done only now and then.
            if len(readings) in (FEWEST_READINGS + 1, batches) or len(readings) % FEWEST_READINGS == 0:
                result = estimate(readings, loop.instructions, tracker.floor, loop.is_chain)
                if result.settled or len(readings) >= batches:
                    break
        return result

    result = run(window, _BATCHES * effort or 1)
    if result and result.needs_longer_windows and effort:
        longer = _LONGER_WINDOWS * effort * max(window, min(loop.cycles, _LONGER_WINDOWS * window))
        return run(longer, _LONG_BATCHES)
    return result

"""Times several snippets in turn on one core, so that whatever drifts meets them all alike."""

import contextlib
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from exegesis.errors import ExegesisError
from exegesis.measure.runner import choose_cpus, run_tasks
from exegesis.measure.snippets.task import SnippetTask
from exegesis.measure.sweep import Outcome
from exegesis.results.record import Record

TURNS = 7
_FEWEST_TRUSTED = 3


class Cost(NamedTuple):
    """The cycles of one repetition."""

    name: str
    instructions: int
    cycles: float
    low: float
    high: float
    noisy: bool = False
    warnings: tuple[str, ...] = ()


class Ratio(NamedTuple):
    value: float
    low: float
    high: float

    @property
    def is_clear(self) -> bool:
        """False where the two intervals overlap."""
        return not self.low <= 1 <= self.high


def measure_in_turn(tasks: Sequence[SnippetTask]) -> list[Cost]:
    """A snippet that fails is an error, as there is then nothing to compare."""
    settings = tasks[0].settings
    settings = settings._replace(cpus=(settings.cpus or choose_cpus())[:1])
    turns: list[list[Outcome]] = [[] for _ in tasks]
    with contextlib.closing(run_tasks([*tasks] * TURNS, settings)) as outcomes:
        for index, outcome in enumerate(outcomes):
            if error := outcome.records[0].error:
                raise ExegesisError(f"{outcome.name}: {error}")
            turns[index % len(tasks)].append(outcome)
    return [
        combine(task.name, task.snippet.copies, [outcome.records[0] for outcome in own])._replace(
            warnings=tuple(dict.fromkeys(warning for outcome in own for warning in outcome.warnings))
        )
        for task, own in zip(tasks, turns, strict=True)
    ]


def combine(name: str, instructions: int, records: Sequence[Record]) -> Cost:
    """The median turn, in an interval that holds the typical turn's and all turns but the two extremes."""
    trusted = [record for record in records if record.quality != "noisy"]
    used = trusted if len(trusted) >= _FEWEST_TRUSTED else records
    cycles = sorted(min(entry.per_snippet_value or 0 for entry in record.measurements) for record in used)
    lows, highs = zip(*(record.interval or (0, 0) for record in used), strict=True)
    low = min(instructions * median(lows), cycles[1])
    high = max(instructions * median(highs), cycles[-2])
    return Cost(name, instructions, median(cycles), low, high, noisy=used is records)


def ratio(cost: Cost, baseline: Cost) -> Ratio | None:
    """How many times the baseline's cycles it takes. None if the baseline may take none."""
    if not baseline.low:
        return None
    return Ratio(cost.cycles / baseline.cycles, cost.low / baseline.high, cost.high / baseline.low)

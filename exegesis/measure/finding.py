"""What an experiment found, and the record that reports it."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from exegesis.isa.text import assembly
from exegesis.measure.bench import Bench
from exegesis.measure.prescribed import time_as_prescribed
from exegesis.measure.settings import Repetition, Settings
from exegesis.results.record import Measurement, Record
from exegesis.run.frame import Frame
from exegesis.snippet import Snippet
from exegesis.timing import Estimate

INFO_VERSION = 1
_DECIMALS = 4
_CONFIRMED = 0.1


class Finding(NamedTuple):
    snippet: Snippet
    measurements: tuple[Measurement, ...] = ()
    # The keys of the record's `info`, as docs/records.md lists them.
    info: Mapping[str, Any] = {}
    error: str = ""

    @property
    def is_noisy(self) -> bool:
        return self.info.get("quality") == "noisy"


class Timing(NamedTuple):
    """The cycles of one repetition of a snippet."""

    estimate: Estimate
    # Each reading, where the aggregation asks for them all.
    samples: tuple[float, ...] = ()


def time_snippet(bench: Bench, snippet: Snippet, repetition: Repetition, is_chain: bool = False) -> Timing:
    if repetition == Repetition():
        return Timing(bench.time(snippet, is_chain=is_chain))
    # Prescribed runs cannot tell a neighbour, or code too long for the caches, from the snippet's own cost.
    adaptive = bench.time(snippet, is_chain=is_chain)
    result, readings = time_as_prescribed(bench, snippet, repetition, adaptive.cycles)
    if result.trusted and abs(result.cycles - adaptive.cycles) > _CONFIRMED * adaptive.cycles:
        doubt = f"a short loop takes {adaptive.cycles:.3g} cycles for each repetition"
        result = result._replace(
            low=min(result.low, adaptive.low),
            high=max(result.high, adaptive.high),
            trusted=False,
            doubt=doubt,
        )
    return Timing(result, tuple(readings) if repetition.aggregation == "min-variance" else ())


def timed_finding(
    key: str,
    snippet: Snippet,
    timing: Timing,
    quality: str = "measured",
    subtracted: tuple[float, float, float] = (0, 0, 0),
    **info: Any,
) -> Finding:
    """Report cycles per instruction under test, less `subtracted`: a figure, and its least and greatest."""
    result = timing.estimate

    def share(cycles: float, less: float) -> float:
        return round(max(0.0, cycles - less) / snippet.copies, _DECIMALS)

    measurements = tuple(
        Measurement(key, share(cycles, subtracted[0]), round(cycles, _DECIMALS), {})
        for cycles in timing.samples or (result.cycles,)
    )
    details = {
        "quality": quality if result.trusted else "noisy",
        "interval": [share(result.low, subtracted[2]), share(result.high, subtracted[1])],
        **info,
        "limited_by": result.limited_by or info.get("limited_by"),
        "notes": [note for note in (result.doubt, *info.get("notes", ())) if note],
    }
    return Finding(snippet, measurements, {name: value for name, value in details.items() if value})


def to_record(finding: Finding, config: str, settings: Settings) -> Record:
    snippet = finding.snippet
    info: dict[str, Any] = {"version": INFO_VERSION}
    if snippet.instructions:
        info["asm"] = assembly(snippet.instructions[0])
    if finding.measurements:
        info["clock"] = settings.clock
    assembled = snippet.code and settings.phase != "prepare-snippet"
    return Record(
        mode=settings.mode,
        instructions=tuple(map(str, snippet.instructions)),
        config=config,
        register_initial_values=tuple(f"{name}=0x{value:X}" for name, value in snippet.registers),
        cpu_name=settings.cpu_name,
        llvm_triple=settings.triple,
        min_instructions=settings.repetition.instructions,
        measurements=finding.measurements,
        error=finding.error,
        info=json.dumps(info | dict(finding.info)),
        assembled_snippet=Frame(snippet, settings.target.features).listing() if assembled else b"",
    )


def whole_function(snippet: Snippet, settings: Settings) -> bytes:
    """The set-up and as many repetitions as make `min_instructions`."""
    instructions = settings.repetition.instructions
    repetitions = -(-instructions // max(1, len(snippet.instructions)))
    return Frame(snippet, settings.target.features).listing(repetitions)

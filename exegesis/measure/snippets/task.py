"""The pipeline from the user's code to records."""

import os
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from exegesis.errors import ExegesisError
from exegesis.isa.text import assembly
from exegesis.measure.bench import Bench
from exegesis.measure.finding import Finding, Timing, time_snippet, timed_finding, to_record, whole_function
from exegesis.measure.settings import Repetition, Settings
from exegesis.measure.snippets import hazards
from exegesis.measure.snippets.bundle_flags import with_bundle_flags
from exegesis.measure.sweep import Outcome, again_if_noisy, examine
from exegesis.results.record import Record
from exegesis.run.arena import BenchmarkError
from exegesis.run.pool import Again, Last, Result
from exegesis.snippet import Snippet
from exegesis.source import dataflow
from exegesis.source.annotations import Expectation
from exegesis.source.benchmark import Benchmark
from exegesis.source.suite import load_benchmarks
from exegesis.wording import printable

_REWOUND = "undefined pointers that it advances are taken back every few hundred instructions"
# The usual sampling takes thousands of repetitions. Code that is slower than this is timed a pass at a time.
_SLOW_CYCLES = 100_000
_SINGLE_PASSES = Repetition(min_instructions=1, mode="duplicate")


class SnippetTask(NamedTuple):
    """Measures a ready snippet. Its record's config is `name`."""

    name: str
    snippet: Snippet
    settings: Settings
    # Where it came from, if `name` does not say.
    source: str = ""
    expectations: tuple[Expectation, ...] = ()
    warnings: tuple[str, ...] = ()
    # Also say which registers one pass changes.
    trace: bool = False
    done: frozenset[str] = frozenset()
    attempt: int = 0
    earlier: tuple[Record, ...] = ()

    @property
    def checksum(self) -> str:
        return self.snippet.checksum

    def __call__(self, bench: Bench | None) -> Outcome | Again | Last:
        if self.name in self.done:
            return Outcome(self.name)
        if bench is None:
            return self._outcome(examine(None, self.settings, lambda: self.snippet, self._measure))
        bench.effort = 1 + self.attempt
        finding, lines = self._run(bench)
        outcome = self._outcome(finding)._replace(trace=lines)
        cycles = max((entry.per_snippet_value or 0 for entry in finding.measurements), default=0)
        result = (cycles < _SLOW_CYCLES and again_if_noisy(self, outcome.records)) or outcome
        return leave(bench, [self.snippet], result)

    def lost(self, cause: str) -> Outcome:
        if self.earlier:
            return Outcome(self.name or self.source, self.earlier)
        return self._outcome(Finding(self.snippet, error=cause))

    def _run(self, bench: Bench) -> tuple[Finding, tuple[str, ...]]:
        snippet = self.snippet
        lines: tuple[str, ...] = ()
        if missing := hazards.missing_feature(snippet, self.settings.target.features):
            return Finding(snippet, error=missing), lines
        try:
            hazards.refuse_forks(bench, snippet)
            if self.trace or self.expectations:
                from exegesis.measure.snippets import lane_checks

                after = lane_checks.results(bench, snippet)
                if self.trace:
                    lines = tuple(lane_checks.trace(bench, snippet, after)) or ("no register changed",)
                lane_checks.check(bench, after, self.expectations)
        except BenchmarkError as error:
            return Finding(snippet, error=hazards.explain(snippet, error)), lines
        explain = partial(hazards.explain, snippet)
        return examine(bench, self.settings, lambda: snippet, self._measure, explain), lines

    def _measure(self, bench: Bench, settings: Settings) -> Finding:
        return measure_snippet(bench, self.snippet, settings)

    def _outcome(self, finding: Finding) -> Outcome:
        snippet, name = self.snippet, self.name or self.source
        text = "; ".join(map(assembly, snippet.instructions))
        info = {"asm": text, "source": self.source or self.name, "checksum": self.checksum, **finding.info}
        warnings = (*self.warnings, *info.pop("warnings", ()))
        if notes := [*info.get("notes", ()), *warnings]:
            info["notes"] = notes
        record = to_record(finding._replace(snippet=snippet, info=info), self.name, self.settings)
        function = whole_function(snippet, self.settings) if self.settings.dump else b""
        return Outcome(printable(name), (record,), function=function, warnings=warnings)


def snippet_tasks(
    settings: Settings,
    paths: Iterable[str | os.PathLike[str]] = (),
    texts: Iterable[str] = (),
    trace: bool = False,
) -> list[SnippetTask]:
    """A task for each snippet file, bundle, member of a directory, and piece of assembly text."""
    return [task_for(benchmark, settings, trace) for benchmark in load_benchmarks(paths, texts)]


def task_for(benchmark: Benchmark, settings: Settings, trace: bool = False) -> SnippetTask:
    if trace and not settings.executes:
        raise ExegesisError("-trace runs the code, so it cannot stop at an earlier -benchmark-phase")
    repetition = with_bundle_flags(settings.repetition, benchmark.flags, benchmark.source)
    return SnippetTask(
        benchmark.name,
        benchmark.snippet,
        settings._replace(repetition=repetition),
        benchmark.source,
        benchmark.expectations,
        benchmark.warnings,
        trace,
    )


def measure_snippet(bench: Bench, snippet: Snippet, settings: Settings) -> Finding:
    """The cost of the code as written. `info["warnings"]` holds what the user should also see on stderr."""
    bench.arena.sse_flags = bench.arena.x87_flags = 0
    if settings.mode == "uops":
        from exegesis.measure.snippets.uops import measure_snippet_uops

        return measure_snippet_uops(bench, snippet, settings)
    timing = time_as_written(bench, snippet, settings.repetition)
    warnings = hazards.slow_numbers(bench.arena, snippet)
    notes = [_REWOUND] if snippet.rewind else []
    denormals = hazards.DENORMALS in warnings
    return timed_finding(settings.mode, snippet, timing, notes=notes, warnings=warnings, denormals=denormals)


def time_as_written(bench: Bench, snippet: Snippet, repetition: Repetition) -> Timing:
    """The code decides whether it is timed as a chain, so both modes give the same figure."""
    if repetition != Repetition():
        return time_snippet(bench, snippet, repetition)
    if not dataflow.runs_straight(snippet.instructions) or hazards.may_damage_worker(snippet):
        single = time_snippet(bench, snippet, _SINGLE_PASSES)
        if single.estimate.cycles > _SLOW_CYCLES:
            return single
    links = dataflow.chain_length(snippet.instructions)
    # Idioms and eliminated moves only look like a chain, and a rewind needs a long loop to vanish in.
    is_chain = (
        2 * links >= snippet.copies
        and not snippet.rewind
        and bench.time(snippet, rough=True).cycles >= 0.9 * links
    )
    return time_snippet(bench, snippet, repetition, is_chain)


def leave(bench: Bench, snippets: Iterable[Snippet], result: Result) -> Result | Last:
    """Unmap what the snippets mapped, and give up the worker if they may have done more to it."""
    bench.arena.unload()
    damaged = any(map(hazards.may_damage_worker, snippets)) or not bench.arena.is_intact()
    return Last(result) if damaged else result

"""The pipeline from opcodes to records."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from exegesis.generate.draft import Draft, Unbuildable
from exegesis.generate.safety import refusal
from exegesis.generate.variants import DEFAULT
from exegesis.isa.instruction import Instruction
from exegesis.isa.opcode import Opcode
from exegesis.isa.table import opcode as opcode_named
from exegesis.measure.bench import Bench
from exegesis.measure.experiments import Experiment, experiments
from exegesis.measure.finding import Finding, to_record, whole_function
from exegesis.measure.settings import Settings
from exegesis.results.record import Record
from exegesis.run.arena import BenchmarkError
from exegesis.run.pool import Again
from exegesis.snippet import Snippet

SKIPPED_MEASUREMENT = "actual measurements skipped."
NO_PATH = "no path from an input to an output"
# A noisy result is tried again after each of these pauses, in seconds, and with more samples each time.
RETRY_PAUSES = (0.01, 0.06, 0.25)


class Outcome(NamedTuple):
    """What became of one requested benchmark."""

    name: str
    records: tuple[Record, ...] = ()
    # Why it was passed over without a record.
    skipped: str = ""
    # The whole function of the last record, if the settings ask for it.
    function: bytes = b""
    # What the user should be told about a result that did not fail.
    warnings: tuple[str, ...] = ()
    # The registers that one pass changed, if that was asked for.
    trace: tuple[str, ...] = ()


class OpcodeTask(NamedTuple):
    name: str
    settings: Settings
    # An opcode that was asked for by name gets an error record where a sweep would pass over it.
    named: bool = True
    # Configs that an earlier run has already written.
    done: frozenset[str] = frozenset()
    # The condition code that the user's name for the opcode spells, as `jne` does.
    condition: int | None = None
    attempt: int = 0
    earlier: tuple[Record, ...] = ()

    def __call__(self, bench: Bench | None) -> Outcome | Again:
        opcode = opcode_named(self.name)
        settings = self.settings
        if self.named and not settings.executes:
            settings = settings._replace(attributes=settings.attributes + _needs(opcode))
        reason = refusal(opcode, settings.target.features)
        planned = [] if reason else experiments(opcode, settings, self.condition)
        if not planned:
            reason = reason or NO_PATH
            return (
                self._failure(reason)
                if self.named and "" not in self.done
                else Outcome(self.name, skipped=reason)
            )

        settled = {record.config: record for record in self.earlier if record.quality != "noisy"}
        if bench:
            bench.effort = 1 + self.attempt
        records = tuple(
            settled.get(experiment.config) or _record(experiment, bench, settings)
            for experiment in planned
            if experiment.config not in self.done
        )
        if again := again_if_noisy(self, records):
            return again
        function = whole_function(planned[-1].snippet(settings.target), settings) if settings.dump else b""
        return Outcome(self.name, records, function=function)

    def lost(self, cause: str) -> Outcome:
        return Outcome(self.name, self.earlier) if self.earlier else self._failure(cause)

    def _failure(self, error: str) -> Outcome:
        finding = Finding(_example(opcode_named(self.name), self.settings), error=error)
        return Outcome(self.name, (to_record(finding, "", self.settings),))


def again_if_noisy(task: Any, records: tuple[Record, ...]) -> Again | None:
    """The next attempt of a task with the fields `attempt` and `earlier`, if it needs and has one."""
    if task.attempt < len(RETRY_PAUSES) and any('"quality": "noisy"' in record.info for record in records):
        return Again(task._replace(attempt=task.attempt + 1, earlier=records), RETRY_PAUSES[task.attempt])
    return None


def _record(experiment: Experiment, bench: Bench | None, settings: Settings) -> Record:
    try:
        finding = examine(bench, settings, partial(experiment.snippet, settings.target), experiment.measure)
    except Unbuildable as error:
        finding = Finding(_example(experiment.opcode, settings), error=str(error))
    return to_record(finding, experiment.config, settings)


def examine(
    bench: Bench | None,
    settings: Settings,
    snippet: Callable[[], Snippet],
    measure: Callable[[Bench, Settings], Finding],
    explain: Callable[[BenchmarkError], str] = str,
) -> Finding:
    """Go as far as the settings ask. A failure of this one benchmark becomes its error."""
    if bench is None:
        return Finding(snippet(), error=SKIPPED_MEASUREMENT)
    try:
        if settings.dummy_counters:
            bench.run_once(code := snippet())
            return Finding(code)
        finding = measure(bench, settings)
        if settings.validation_counters:
            from exegesis.measure.counted import with_validation

            return with_validation(bench, finding, settings)
        return finding
    except BenchmarkError as error:
        return Finding(snippet(), error=explain(error))


def _needs(opcode: Opcode) -> tuple[str, ...]:
    """Code that will not run can be built for any CPU."""
    implied = () if opcode.encoding.space == "legacy" else ("avx",)
    return tuple(f"+{feature}" for feature in opcode.features + implied)


def _example(opcode: Opcode, settings: Settings) -> Snippet:
    """The opcode alone, without code, to name it in an error record."""
    if "pseudo" in opcode.traits:
        blanks = tuple(None if operand.reg_class else 0 for operand in opcode.operands)
        return Snippet((Instruction(opcode, blanks),), b"")
    draft = Draft(opcode, DEFAULT, settings.target._replace(vector_registers=32))
    return Snippet((draft.emit_opcode(draft.assign(draft.register_positions())),), b"")

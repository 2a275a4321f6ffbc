"""The pipeline from basic blocks to records."""

from typing import Any, NamedTuple

from exegesis.errors import ExegesisError
from exegesis.generate.safety import refusal
from exegesis.generate.variants import DEFAULT
from exegesis.measure.bench import Bench
from exegesis.measure.blocks.timing import measure_block
from exegesis.measure.finding import Finding, to_record
from exegesis.measure.settings import Settings
from exegesis.measure.snippets.hazards import missing_feature
from exegesis.measure.snippets.task import leave
from exegesis.measure.sweep import Outcome, again_if_noisy
from exegesis.measure.throughput import measure_throughput
from exegesis.results.record import Record
from exegesis.run.pool import Again, Last
from exegesis.snippet import Snippet, checksum
from exegesis.source.binary.block import Block
from exegesis.source.binary.obstacles import obstacle
from exegesis.source.machine_code import MOST_INSTRUCTIONS

MODE = "inverse_throughput"
NOT_CODE = "not machine code in hexadecimal"


class BlockTask(NamedTuple):
    block: Block
    settings: Settings
    done: frozenset[str] = frozenset()
    attempt: int = 0
    earlier: tuple[Record, ...] = ()

    @property
    def name(self) -> str:
        """The config of its record."""
        return self.block.name or self.block.code.hex()

    @property
    def checksum(self) -> str:
        return checksum(self.block.code)

    def __call__(self, bench: Bench) -> Outcome | Again | Last:
        if self.name in self.done:
            return Outcome(self.name)
        if not self.block.code:
            return Outcome(self.name, skipped=NOT_CODE)
        if refused := self._refusal():
            return self._outcome(refused)
        bench.effort = 1 + self.attempt
        finding = (measure_block if self.block.body else _measure_lone_branch)(
            bench, self.block, self.settings
        )
        outcome = self._outcome(finding)
        return leave(bench, [finding.snippet], again_if_noisy(self, outcome.records) or outcome)

    def lost(self, cause: str) -> Outcome:
        if self.earlier:
            return Outcome(self.name, self.earlier)
        return self._outcome(self._refusal() or _unmeasured(self.block, cause))

    def _refusal(self) -> Finding | None:
        try:
            body = self.block.body
        except ExegesisError as error:
            return Finding(Snippet((), b""), error=str(error))
        if sum(1 + len(line.prefixes) for line in body) > MOST_INSTRUCTIONS:
            return Finding(Snippet((), b""), error=f"has more than {MOST_INSTRUCTIONS:,} instructions")
        if not body:
            reason = refusal(self.block.lines[-1].instruction.opcode, self.settings.target.features)
            return _unmeasured(self.block, f"has only a branch: {reason}") if reason else None
        listed = Snippet(tuple(line.instruction for line in body), b"")
        reason = obstacle(body) or missing_feature(listed, self.settings.target.features)
        return _unmeasured(self.block, reason) if reason else None

    def _outcome(self, finding: Finding) -> Outcome:
        block = self.block
        info: dict[str, Any] = {"source": block.source, "checksum": self.checksum, **finding.info}
        if finding.snippet.instructions:
            info["asm"] = "; ".join(map(str, block.body or block.lines))
        if block.depth:
            info["loop_depth"] = block.depth
        record = to_record(finding._replace(info=info), self.name, self.settings)
        # A block of hex is named by its bytes, but found by its line.
        return Outcome(block.source if self.name == block.code.hex() else self.name, (record,))


def _measure_lone_branch(bench: Bench, block: Block, settings: Settings) -> Finding:
    """Nothing is left without the branch, so that is timed as an opcode, and bounds what the block adds."""
    branch = block.lines[-1].instruction
    timed = measure_throughput(bench, branch.opcode, DEFAULT, settings)
    measurements = tuple(entry._replace(per_snippet_value=entry.value) for entry in timed.measurements)
    info = {
        "quality": "noisy" if timed.is_noisy else "upper_bound",
        "interval": [0.0, timed.info["interval"][1]],
        "notes": ["only a branch, so that is timed"],
    }
    return Finding(Snippet((branch,), block.code), measurements, info)


def _unmeasured(block: Block, error: str) -> Finding:
    """The instructions without their code, to name them in an error record."""
    return Finding(Snippet(tuple(line.instruction for line in block.body or block.lines), b""), error=error)

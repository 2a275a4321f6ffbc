"""The pipeline from basic blocks to records."""

from typing import Any, NamedTuple, cast

from exegesis.errors import ExegesisError
from exegesis.generate.variants import is_data_dependent
from exegesis.measure import hazards
from exegesis.measure.bench import Bench
from exegesis.measure.finding import Finding, Timing, timed_finding, to_record
from exegesis.measure.settings import Settings
from exegesis.measure.snippets import leave, time_as_written
from exegesis.measure.sweep import Outcome, again_if_noisy
from exegesis.results.record import Record
from exegesis.run.arena import Arena, BenchmarkError
from exegesis.run.paging import Backing, PagedArena
from exegesis.run.pool import Again, Last
from exegesis.run.scout import BACKING_PAGES
from exegesis.run.setup import set_up
from exegesis.snippet import Snippet
from exegesis.source.binary.block import Block
from exegesis.source.binary.obstacles import obstacle
from exegesis.source.binary.repeating import POINTER, Staging, stagings, touches_memory
from exegesis.source.machine_code import MOST_INSTRUCTIONS

MODE = "inverse_throughput"
NOT_CODE = "not machine code in hexadecimal"
MOST_PAGES = 256
_SHARED_PAGES = f"it reaches over {BACKING_PAGES} pages, so it may miss the TLB or L1"
_INVENTED_DATA = "its time can depend on the data, and these are not the program's"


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

    def __call__(self, bench: Bench) -> Outcome | Again | Last:
        if self.name in self.done:
            return Outcome(self.name)
        if not self.block.code:
            return Outcome(self.name, skipped=NOT_CODE)
        if refused := self._refusal():
            return self._outcome(refused)
        bench.effort = 1 + self.attempt
        finding = measure_block(bench, self.block, self.settings)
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
        reason = obstacle(body, self.settings.target.features)
        return _unmeasured(self.block, reason) if reason else None

    def _outcome(self, finding: Finding) -> Outcome:
        block = self.block
        info: dict[str, Any] = {"source": block.source, **finding.info}
        if finding.snippet.instructions:
            info["asm"] = "; ".join(map(str, block.body or block.lines))
        if block.depth:
            info["loop_depth"] = block.depth
        if finding.measurements and (chains := block.chains):
            info["chains"] = list(map(str, chains))
        record = to_record(finding._replace(info=info), self.name, self.settings)
        # A block of hex is named by its bytes, but found by its line.
        return Outcome(block.source if self.name == block.code.hex() else self.name, (record,))


def measure_block(bench: Bench, block: Block, settings: Settings) -> Finding:
    """Try one set of initial values after another. If all fail, the first one's fault is the error."""
    failures = []
    for staging in stagings(block):
        rewound = staging.rewound
        # Rewinding would cut a chain through memory, so it is only for pointers that would leave L1.
        attempts = [(staging.snippet, 1, BACKING_PAGES if rewound else MOST_PAGES)]
        attempts += [(rewound, staging.period, MOST_PAGES)] if rewound else []
        for code, period, most_pages in attempts:
            try:
                return _finding(bench, staging, period, *_time(bench, code, most_pages, settings))
            except BenchmarkError as error:
                failure = Finding(staging.snippet, error=hazards.explain(code, error))
        failures.append(failure)
    return failures[0]


def _time(bench: Bench, snippet: Snippet, most_pages: int, settings: Settings) -> tuple[Timing, int]:
    """Also return how many pages the snippet reached."""
    arena = bench.arena
    arena.sse_flags = arena.x87_flags = 0
    if not any(map(touches_memory, snippet.instructions)):
        return time_as_written(bench, snippet, settings.repetition), 0
    if Backing not in bench.known or not bench.known[Backing].scout.is_alive:
        bench.known[Backing] = Backing(POINTER)
    start = b"".join(set_up(snippet, bench.features))
    stores = any(each.opcode.may_store or each.opcode.mnemonic == "clzero" for each in snippet.instructions)
    with PagedArena(arena, bench.known[Backing], start, stores, most_pages) as paged:
        bench.arena = cast(Arena, paged)
        try:
            return time_as_written(bench, snippet, settings.repetition), len(paged.pages)
        finally:
            bench.arena = arena


def _finding(bench: Bench, staging: Staging, period: int, timing: Timing, pages: int) -> Finding:
    snippet = staging.snippet
    whole = timing.estimate
    each = whole._replace(cycles=whole.cycles / period, low=whole.low / period, high=whole.high / period)
    slowed = hazards.slow_numbers(bench.arena, snippet) + [_SHARED_PAGES] * (pages > BACKING_PAGES)
    opcodes = [instruction.opcode for instruction in snippet.instructions]
    varies = any(is_data_dependent(opcode) or "rep" in opcode.traits for opcode in opcodes)
    return timed_finding(
        MODE,
        snippet,
        Timing(each),
        "upper_bound" if slowed else "measured",
        # How much faster it would be without what slowed it is not known.
        (0, 0, each.low if slowed else 0),
        notes=slowed + [_INVENTED_DATA] * varies,
        pages=pages,
        rewound_every=period if period > 1 else 0,
    )


def _unmeasured(block: Block, error: str) -> Finding:
    """The instructions without their code, to name them in an error record."""
    return Finding(Snippet(tuple(line.instruction for line in block.body or block.lines), b""), error=error)

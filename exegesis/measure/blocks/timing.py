"""Times one basic block in steady state, with its memory mapped on demand."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple, cast

from exegesis.generate.variants import is_data_dependent
from exegesis.isa.registers import REGISTERS
from exegesis.measure.bench import Bench
from exegesis.measure.finding import Finding, Timing, timed_finding
from exegesis.measure.sampling import Loop
from exegesis.measure.settings import Settings
from exegesis.measure.snippets import hazards
from exegesis.measure.snippets.task import time_as_written
from exegesis.run.arena import Arena, BenchmarkError
from exegesis.run.paging import Backing, PagedArena
from exegesis.run.scout import BACKING_PAGES
from exegesis.run.setup import set_up
from exegesis.snippet import CACHE_LINE, Snippet
from exegesis.source.binary.block import Block
from exegesis.source.binary.repeating import POINTER, Staging, stagings, touches_memory
from exegesis.source.binary.rewinding import rewind_period, rewound
from exegesis.timing import Estimate

MOST_PAGES = 256
# A loop must beat the unrolled copies by this share to count as faster.
_CLEARLY = 0.95
_SHARED_PAGES = f"it reaches over {BACKING_PAGES} pages, so it may miss the TLB or L1"
_RESTORED = "it cannot repeat as it is, so moves set its pointers again after each repetition"
_INVENTED_DATA = "its time can depend on the data, and these are not the program's"
_INVENTED_COUNT = "the count of its REP is not the program's, and is 0 unless the block sets it"


class _Result(NamedTuple):
    # Of one repetition.
    estimate: Estimate
    pages: int
    # After how many repetitions the pointers were taken back, or 0.
    period: int = 0
    notes: tuple[str, ...] = ()


def measure_block(bench: Bench, block: Block, settings: Settings) -> Finding:
    """Try one set of initial values after another. If all fail, the first one's fault is the error."""
    failures = []
    for staging in stagings(block):
        try:
            result = _unrolled(bench, staging, settings)
        except BenchmarkError as error:
            failures.append(Finding(staging.snippet, error=hazards.explain(staging.snippet, error)))
            continue
        if block.is_loop and _straddles_lines(block) and _has_vector_chain(block):
            result = _looped(bench, staging, result, (block.address or 0) % CACHE_LINE)
        return _finding(bench, block, staging, result, settings)
    return failures[0]


def _unrolled(bench: Bench, staging: Staging, settings: Settings) -> _Result:
    """Rewinding makes the block meet its own stores again, so it is only for pointers that would leave L1."""

    def time(snippet: Snippet, most_pages: int, period: int = 0) -> _Result:
        with _paged(bench, snippet, most_pages) as pages:
            whole = time_as_written(bench, snippet, settings.repetition).estimate
        cycles, low, high = (figure / (period or 1) for figure in (whole.cycles, whole.low, whole.high))
        return _Result(whole._replace(cycles=cycles, low=low, high=high), len(pages), period)

    if not (period := rewind_period(staging)):
        return time(staging.snippet, MOST_PAGES)
    try:
        return time(staging.snippet, BACKING_PAGES)
    except BenchmarkError:
        with contextlib.suppress(BenchmarkError):
            return time(rewound(staging, period), MOST_PAGES, period)
        return time(staging.snippet, MOST_PAGES)


def _straddles_lines(block: Block) -> bool:
    return (block.address or 0) % CACHE_LINE + len(block.code) > CACHE_LINE


def _has_vector_chain(block: Block) -> bool:
    carriers = {name for chain in block.chains for name in chain.registers} & REGISTERS.keys()
    return any(REGISTERS[name].file in ("vector", "mask") for name in carriers)


def _looped(bench: Bench, staging: Staging, unrolled: _Result, line_offset: int) -> _Result:
    """Time one copy in a loop that lies as the real one does, and take that figure if it is lower.

    Zen 5 adds a cycle to simple vector instructions while their scheduler is full. Copies back to back fill
    it, as does a loop within one cache line. A loop across two is fetched more slowly, and so runs faster.
    """
    opcodes = [instruction.opcode for instruction in staging.snippet.instructions]
    attempts = [(staging.snippet, 0)]
    # Pointers that stand still would change which loads follow which stores.
    if rewind_period(staging) and not (
        any(op.may_load for op in opcodes) and any(op.may_store for op in opcodes)
    ):
        attempts.append((rewound(staging, 1), 1))
    for snippet, period in attempts:
        with contextlib.suppress(BenchmarkError), _paged(bench, snippet, BACKING_PAGES) as pages:
            entry = bench.arena.load(bench.frame(snippet).kernel(1), line_offset)
            cycles = unrolled.estimate.cycles
            looped = bench.time_loop(entry, Loop(len(opcodes), 1, max(1.0, cycles)))
            if looped.cycles >= _CLEARLY * cycles:
                return unrolled
            note = f"timed as a loop across cache lines; within one, expect {cycles:.2f} cycles"
            return _Result(looped, len(pages), period, (note,))
    return unrolled


@contextlib.contextmanager
def _paged(bench: Bench, snippet: Snippet, most_pages: int) -> Iterator[list[int]]:
    """Let the bench run this snippet. Yields the list of the pages that it reaches."""
    arena = bench.arena
    arena.sse_flags = arena.x87_flags = 0
    if not any(map(touches_memory, snippet.instructions)):
        yield []
        return
    if Backing not in bench.known or not bench.known[Backing].scout.is_alive:
        bench.known[Backing] = Backing(POINTER)
    start = b"".join(set_up(snippet, bench.features))
    stores = any(each.opcode.may_store or each.opcode.mnemonic == "clzero" for each in snippet.instructions)
    with PagedArena(arena, bench.known[Backing], start, stores, most_pages) as paged:
        bench.arena = cast(Arena, paged)
        try:
            yield paged.pages
        finally:
            bench.arena = arena


def _finding(bench: Bench, block: Block, staging: Staging, result: _Result, settings: Settings) -> Finding:
    snippet = staging.snippet
    slowed = hazards.slow_numbers(bench.arena, snippet)
    slowed += [_SHARED_PAGES] * (result.pages > BACKING_PAGES) + [_RESTORED] * staging.restores_pointers
    opcodes = [instruction.opcode for instruction in snippet.instructions]
    caveats = [_INVENTED_DATA] * any(map(is_data_dependent, opcodes))
    caveats += [_INVENTED_COUNT] * any("rep" in opcode.traits for opcode in opcodes)
    return timed_finding(
        settings.mode,
        snippet,
        Timing(result.estimate),
        "upper_bound" if slowed else "measured",
        # How much faster it would be without what slowed it is not known.
        (0, 0, result.estimate.low if slowed else 0),
        notes=[*slowed, *result.notes, *caveats],
        chains=[] if staging.restores_pointers else list(map(str, block.chains)),
        pages=result.pages,
        rewound_every=result.period,
    )

"""Inverse throughput: time independent copies, and check that nothing but the opcode set the pace."""

import math

from exegesis import cache
from exegesis.generate import parallel
from exegesis.generate.draft import Target
from exegesis.generate.parallel import Block
from exegesis.generate.paths import outputs
from exegesis.generate.variants import Variant
from exegesis.isa.opcode import Opcode
from exegesis.isa.table import opcode as opcode_named
from exegesis.measure.bench import Bench
from exegesis.measure.finding import Finding, Timing, time_snippet, timed_finding
from exegesis.measure.settings import Settings
from exegesis.snippet import CACHE_LINE

# A change of under this share is no change.
_SAME = 0.04
# With this many chains side by side, no latency can be the limit.
_ENOUGH_CHAINS = 14
# With fewer than this, uneven scheduling blurs the effect of one more.
_FEW_CHAINS = 8
_CLOSE_TO_LATENCY = 0.7
_MASK_WITNESS = "VPCMPEQDZrm"


def measure_throughput(bench: Bench, opcode: Opcode, variant: Variant, settings: Settings) -> Finding:
    block = parallel.block(opcode, settings.target, variant)
    timing = time_snippet(bench, block.snippet, settings.repetition)
    if "keeps_flags_if_zero" in opcode.traits:
        # Whether such a shift waits for the flags depends on the CPU, and a needless breaker costs time.
        bare = parallel.block(opcode, settings.target, variant, breaker_repeats=0)
        bare_timing = time_snippet(bench, bare.snippet, settings.repetition)
        if bare_timing.estimate.high < timing.estimate.low:
            block, timing = bare, bare_timing
    snippet = block.snippet
    timing = _with_mask_witness(bench, opcode, timing, snippet.copies)
    total = timing.estimate
    limit, note, least = (
        _other_limit(bench, block, variant, settings, total.cycles) if total.trusted else ("", "", 0)
    )
    if not limit:
        return timed_finding("inverse_throughput", snippet, timing)
    subtracted = (0, 0, total.low - min(least, total.low))
    return timed_finding(
        "inverse_throughput", snippet, timing, "upper_bound", subtracted, limited_by=limit, notes=[note]
    )


def _other_limit(
    bench: Bench, block: Block, variant: Variant, settings: Settings, cycles: float
) -> tuple[str, str, float]:
    """What else may have limited the block, a note on it, and the least that it could take without that."""
    snippet = block.snippet
    opcode = snippet.instructions[0].opcode
    front_end = snippet.copies * min(bench.best_probe, cycles)
    if not block.separable:
        others = sorted({other.opcode.mnemonic for other in snippet.instructions} - {opcode.mnemonic})
        return "dependency breakers", f"includes the {' and '.join(others)} that it needs", front_end
    if len(snippet.instructions) > snippet.copies:
        doubled = parallel.block(opcode, settings.target, variant, breaker_repeats=2).snippet
        # Breakers that can be doubled for free were not the limit.
        extra = bench.time(doubled).cycles - cycles if doubled.code != snippet.code else 0
        if extra > _SAME / 2 * cycles:
            return (
                "dependency breakers",
                "the dependency breakers may be the limit",
                max(front_end, cycles - extra),
            )
    if 0 < block.chains < _ENOUGH_CHAINS and _needs_more_chains(bench, block, variant, settings, cycles):
        return (
            "registers",
            f"only {block.chains} of its copies can overlap, which may not hide the latency",
            front_end,
        )
    if "non_temporal" in opcode.traits and opcode.may_store and opcode.memory_bytes >= CACHE_LINE:
        return "memory", "each store fills a line, and so goes to memory", front_end
    return "", "", 0


def _needs_more_chains(
    bench: Bench, block: Block, variant: Variant, settings: Settings, cycles: float
) -> bool:
    """True if one chain takes most of the time, and chains are few or one fewer slows each copy."""
    opcode, copies = block.snippet.instructions[0].opcode, block.snippet.copies
    single = parallel.block(opcode, settings.target, variant, most_copies=1).snippet
    latency = copies // block.chains * bench.time(single, is_chain=True, rough=True).cycles
    if not _CLOSE_TO_LATENCY * cycles < latency < (1 + _SAME) * cycles:
        return False
    if block.chains < _FEW_CHAINS:
        return True
    fewer = parallel.block(opcode, settings.target, variant, most_copies=block.chains - 1).snippet
    return bench.time(fewer).cycles / fewer.copies > (1 + _SAME) * cycles / copies


def _with_mask_witness(bench: Bench, opcode: Opcode, timing: Timing, copies: int) -> Timing:
    """Check a load into a mask against a fixed one, whose best is remembered.

    On Zen 5 these all slow by a fifth at times when the probe sees nothing. They keep the most mask
    registers in flight, so the likely cause is an idle thread that holds its share of those.
    """
    if (
        not opcode.may_load
        or not any(end.file == "mask" for end in outputs(opcode))
        or opcode.encoding.space != "evex"
    ):
        return timing
    witness = parallel.block(opcode_named(_MASK_WITNESS), Target(bench.features)).snippet
    seen = bench.time(witness)
    now, result = seen.cycles / witness.copies, timing.estimate
    best = bench.known.get(_MASK_WITNESS) or cache.load(_MASK_WITNESS, bench.core_kind) or math.inf
    if seen.trusted and now < (1 - _SAME) * best:
        best = now
        cache.store(_MASK_WITNESS, bench.core_kind, best)
    bench.known[_MASK_WITNESS] = best
    cycles = result.cycles / copies
    if now <= (1 + 2 * _SAME) * best or abs(cycles - best) <= _SAME * best or cycles > 2 * now:
        return timing
    doubt = "loads into masks were slower than they have been on this machine"
    return timing._replace(
        estimate=result._replace(
            low=result.low * best / now,
            high=max(result.high, now * copies),
            trusted=False,
            limited_by="neighbour",
            doubt=doubt,
        )
    )

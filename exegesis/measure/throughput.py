"""Inverse throughput: time independent copies, and check that nothing but the opcode set the pace."""

from exegesis.generate import parallel
from exegesis.generate.parallel import Block
from exegesis.generate.variants import Variant
from exegesis.isa.opcode import Opcode
from exegesis.measure.bench import Bench
from exegesis.measure.finding import Finding, time_snippet, timed_finding
from exegesis.measure.settings import Settings

# A change of under this share is no change.
_SAME = 0.04
# With this many chains side by side, no latency can be the limit.
_ENOUGH_CHAINS = 14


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
        if extra > _SAME * cycles:
            return (
                "dependency breakers",
                "the dependency breakers may be the limit",
                max(front_end, cycles - extra),
            )
    if 0 < block.chains < _ENOUGH_CHAINS:
        single = parallel.block(opcode, settings.target, variant, most_copies=1).snippet
        rounds = snippet.copies // block.chains
        latency = rounds * bench.time(single, is_chain=True, rough=True).cycles
        if (1 - 2 * _SAME) * cycles < latency < (1 + _SAME) * cycles:
            return (
                "registers",
                f"only {block.chains} of its copies can overlap, which may not hide the latency",
                front_end,
            )
    return "", "", 0

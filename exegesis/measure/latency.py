"""Latency: time a chain, and take away what its closing instructions cost."""

import math
from collections.abc import Sequence

from exegesis.generate import parallel, serial
from exegesis.generate.closers import Closer
from exegesis.generate.draft import Target
from exegesis.generate.paths import Path
from exegesis.generate.serial import Chain
from exegesis.generate.variants import Variant
from exegesis.isa.build import build, encode_all
from exegesis.isa.effects import MEMORY
from exegesis.isa.opcode import Opcode
from exegesis.measure.bench import Bench
from exegesis.measure.closer_costs import cost_of
from exegesis.measure.finding import Finding, time_snippet, timed_finding
from exegesis.measure.settings import Repetition, Settings
from exegesis.snippet import Snippet

# Figures within this share of each other are taken to be the same.
_SAME = 0.1
_QUALITIES = ("measured", "derived", "upper_bound")
_MOST_PADDING = 200
# Bursts this short never fill a scheduler.
_BURSTS = (6, 22)
_SIMPLE_VECTOR_OPERATION = Closer("PSHUFDri", "op1 -> op0")


def measure_latency(
    bench: Bench, opcode: Opcode, candidates: Sequence[Path], variant: Variant, settings: Settings
) -> Finding:
    """The latency of the longest of these paths; the surest, of those that cannot be told apart."""
    chains = [serial.chain(opcode, path, settings.target, variant) for path in candidates]
    findings = [_measure_chain(bench, chain, settings.repetition) for chain in chains]
    longest = max(map(_value, findings))
    # A disturbed path might be the longest.
    if doubtful := [other for other in findings if other.is_noisy and _high(other) >= longest]:
        return doubtful[0]
    level = [index for index, finding in enumerate(findings) if _high(finding) >= longest]
    best = min(level, key=lambda index: _QUALITIES.index(findings[index].info["quality"]))
    chain, finding = chains[best], findings[best]

    cycles = _per_snippet(finding) / chain.snippet.copies
    # Under a cycle, the instruction was eliminated or did not wait at all.
    if cycles < 1 - _SAME or cycles < (1 + 2 * _SAME) * _rough_throughput(
        bench, opcode, variant, settings.target
    ):
        return _lengthened(bench, chain, finding, variant, settings)
    if finding.info["quality"] == "derived" and _SAME < _value(finding) % 1 < 1 - _SAME:
        # Closers that compete with the opcode for a port add part of a cycle. Spaced out, they may not,
        # and the interval allows for it if they still do.
        spaced = _padded(bench, chain, 2, variant, settings)
        if spaced and not spaced.is_noisy and _high(spaced) < _value(finding):
            finding = spaced
        low = min(finding.info["interval"][0], math.floor(_value(finding) + _SAME))
        return finding._replace(info={**finding.info, "interval": [float(low), _high(finding)]})
    if not chain.closers and chain.path.target.file in ("vector", "mmx"):
        return _with_burst(bench, finding)
    return finding


def _high(finding: Finding) -> float:
    return float(finding.info["interval"][1])


def _per_snippet(finding: Finding) -> float:
    return min(measurement.per_snippet_value or 0 for measurement in finding.measurements)


def _value(finding: Finding) -> float:
    return min(measurement.value for measurement in finding.measurements)


def _measure_chain(bench: Bench, chain: Chain, repetition: Repetition) -> Finding:
    costs = [cost_of(bench, closer) for closer in chain.closers]
    timing = time_snippet(bench, chain.snippet, repetition, is_chain=True)
    if timing.estimate.trusted and not all(cost.trusted for cost in costs):
        doubt = "the core was busy while its closing instructions were timed"
        timing = timing._replace(estimate=timing.estimate._replace(trusted=False, doubt=doubt))
    closing, least, greatest = (sum(cost[field] for cost in costs) for field in range(3))
    unknown = sorted(
        {closer.opcode for closer, cost in zip(chain.closers, costs, strict=True) if not cost.known}
    )
    notes = []
    if unknown:
        notes.append(
            f"the latency of {' and '.join(unknown)} cannot be separated, so one cycle is subtracted for each"
        )
    if not chain.separable:
        notes.append("includes exchanges on the x87 stack")
    if doubt := _doubt_about_store(chain):
        notes.append(doubt)
        greatest = math.inf
    return timed_finding(
        "latency",
        chain.snippet,
        timing,
        "upper_bound" if notes else "derived" if costs else "measured",
        (closing, least, greatest),
        path=str(chain.path),
        closing=round(closing, 3),
        notes=notes,
    )


def _doubt_about_store(chain: Chain) -> str:
    """Why a store-to-load time differs from run to run, if it does."""
    if chain.path.target.file != MEMORY:
        return ""
    if "non_temporal" in chain.snippet.instructions[0].opcode.traits:
        return "the load waits for memory whenever the store has left its buffer"
    return (
        "how long the load waits for the address depends on what the CPU predicts"
        * chain.path.source.is_address
    )


def _rough_throughput(bench: Bench, opcode: Opcode, variant: Variant, target: Target) -> float:
    """Remembered for the opcode's other paths."""
    key, cycles = bench.known.get("throughput", (None, 0.0))
    if key != (opcode, variant):
        snippet = parallel.block(opcode, target, variant, most_copies=8).snippet
        cycles = bench.time(snippet, rough=True).cycles / snippet.copies
        bench.known["throughput"] = ((opcode, variant), cycles)
    return float(cycles)


def _lengthened(
    bench: Bench, chain: Chain, finding: Finding, variant: Variant, settings: Settings
) -> Finding:
    """A chain no slower than independent copies may only show the throughput. Pad it until it must wait."""
    if longer := _padded(
        bench, chain, math.ceil(1.5 * _per_snippet(finding) / chain.snippet.copies) + 1, variant, settings
    ):
        if _value(longer) < 2 * _SAME:
            return _with_note(
                longer, "the result does not wait for this input, or the instruction is eliminated"
            )
        return longer if _high(longer) < (1 - _SAME) * _value(finding) else finding
    bound = {"quality": "upper_bound", "interval": [0.0, _high(finding)], "limited_by": "throughput"}
    return _with_note(
        finding._replace(info={**finding.info, **bound}), "independent copies are no faster than this chain"
    )


def _padded(bench: Bench, chain: Chain, padding: int, variant: Variant, settings: Settings) -> Finding | None:
    """Measure with this many more closing instructions. None if the chain has no place for them."""
    if padding > _MOST_PADDING or chain.path.source.file == MEMORY:
        return None
    padded = serial.chain(chain.snippet.instructions[0].opcode, chain.path, settings.target, variant, padding)
    return _measure_chain(bench, padded, settings.repetition) if len(padded.closers) >= padding else None


def _with_note(finding: Finding, note: str) -> Finding:
    return finding._replace(info={**finding.info, "notes": [*finding.info.get("notes", ()), note]})


def _with_burst(bench: Bench, finding: Finding) -> Finding:
    """On some CPUs a full scheduler delays one-cycle vector operations. Add what short bursts take."""
    sustained = cost_of(bench, _SIMPLE_VECTOR_OPERATION).cycles
    if sustained < 1 + 2 * _SAME or abs(_value(finding) - sustained) > _SAME * sustained:
        return finding
    short, long = (bench.time(_burst(finding.snippet, length), rough=True).cycles for length in _BURSTS)
    burst = (long - short) / (_BURSTS[1] - _BURSTS[0])
    if not 0 < burst < (1 - 3 * _SAME) * _value(finding):
        return finding
    return finding._replace(info={**finding.info, "burst": round(burst, 2)})


def _burst(snippet: Snippet, length: int) -> Snippet:
    """This many copies, then a fence that lets the scheduler drain."""
    instructions = (*snippet.instructions * (length // snippet.copies), build("LFENCE"))
    return snippet._replace(instructions=instructions, code=encode_all(instructions))

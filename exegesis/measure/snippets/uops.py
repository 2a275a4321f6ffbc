"""Uops and ports of the user's code: counted whole, or else summed over its instructions."""

from collections import Counter, defaultdict
from typing import Any

from exegesis.generate.draft import Unbuildable
from exegesis.generate.safety import refusal
from exegesis.generate.variants import DEFAULT, Shape, Variant, twin_sources
from exegesis.isa.instruction import Instruction
from exegesis.isa.opcode import Opcode
from exegesis.measure.bench import Bench
from exegesis.measure.counted import count_uops
from exegesis.measure.finding import Finding
from exegesis.measure.settings import Settings
from exegesis.measure.uops import measure_uops, port_map_of, uses_counters
from exegesis.results.record import Measurement
from exegesis.run.arena import BenchmarkError
from exegesis.run.events import UOP_EVENTS
from exegesis.run.host import host
from exegesis.snippet import IN_MEMORY, Snippet
from exegesis.source import dataflow

_SUMMED = "the sum over its instructions, each inferred alone, so fusion and addressing modes are not seen"
# The sum is only as good as its worst part.
_WORST_FIRST = ("noisy", "upper_bound", "inferred")


def measure_snippet_uops(bench: Bench, snippet: Snippet, settings: Settings) -> Finding:
    if uses_counters(settings):
        # With only `copies` instructions, none is taken for a helper and subtracted.
        whole = tuple(each for each in snippet.instructions if "prefix" not in each.opcode.traits)
        counted = count_uops(
            bench, snippet._replace(instructions=whole), UOP_EVENTS[host().cpu_name], settings
        )
        return counted._replace(snippet=snippet)

    # Code that faults gets no figure, although the sum needs no run of it.
    bench.run_once(snippet)
    if snippet.counter == IN_MEMORY or not dataflow.runs_straight(snippet.instructions):
        raise BenchmarkError("only hardware counters can count the uops of jumps, REP and unknown bytes")
    forms = Counter((instruction.opcode, _variant(instruction)) for instruction in snippet.instructions)
    parts = [(_inferred(bench, *form, settings), count) for form, count in forms.items()]
    return _summed(bench, snippet, parts, settings)


def _variant(instruction: Instruction) -> Variant:
    """What the operands decide about the opcode's uops: an idiom, a condition, or the shape of an LEA."""
    opcode, operands = instruction
    twins = {operands[position] for position in twin_sources(opcode)}
    variant = DEFAULT._replace(same_register=len(twins) == 1)
    by_kind = {operand.kind: value for operand, value in zip(opcode.operands, operands, strict=True)}
    if isinstance(condition := by_kind.get("cond"), int):
        variant = variant._replace(condition=condition)
    if opcode.mnemonic == "lea" and (at := opcode.encoding.layout.address) is not None:
        base, scale, index, displacement = operands[at : at + 4]
        shape = Shape(bool(base) or not index, bool(index), int(scale or 1), 42 * bool(displacement))
        variant = variant._replace(shape=shape)
    return variant


def _inferred(bench: Bench, opcode: Opcode, variant: Variant, settings: Settings) -> Finding:
    key = ("uops of", opcode, variant, settings)
    if key in bench.known:
        known: Finding = bench.known[key]
        return known
    try:
        if reason := refusal(opcode, settings.target.features):
            raise BenchmarkError(reason)
        finding = measure_uops(bench, opcode, variant, settings)
    except (BenchmarkError, Unbuildable) as error:
        raise BenchmarkError(f"the uops of {opcode.name} cannot be inferred: {error}") from None
    if not finding.is_noisy:
        bench.known[key] = finding
    return finding


def _summed(bench: Bench, snippet: Snippet, parts: list[tuple[Finding, int]], settings: Settings) -> Finding:
    totals: dict[str, float] = defaultdict(float)
    for finding, count in parts:
        for entry in finding.measurements:
            totals[entry.key] += count * entry.value
    ends = [sum(count * finding.info["interval"][end] for finding, count in parts) for end in (0, 1)]
    doubts = [
        f"{finding.snippet.instructions[0].opcode.name}: {note}"
        for finding, _ in parts
        if finding.info["quality"] != "inferred"
        for note in finding.info.get("notes", ())
    ]
    info: dict[str, Any] = {
        "quality": min((finding.info["quality"] for finding, _ in parts), key=_WORST_FIRST.index),
        "interval": [round(end / snippet.copies, 4) for end in ends],
        "notes": [_SUMMED, *doubts],
    }
    if all("ports" in finding.info for finding, _ in parts):
        port_map = settings.port_map or port_map_of(bench)
        usage: dict[int, float] = defaultdict(float)
        for finding, count in parts:
            for ports, uops in port_map.parse(finding.info["ports"]).items():
                usage[ports] += count * uops
        info["ports"] = port_map.notation(usage)
    measurements = tuple(
        Measurement(key, round(total / snippet.copies, 4), round(total, 4), {})
        for key, total in totals.items()
    )
    return Finding(snippet, measurements, info)

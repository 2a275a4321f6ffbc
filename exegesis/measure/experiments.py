"""The experiments that an opcode calls for: one for each record."""

from typing import NamedTuple

from exegesis.generate import parallel, paths, serial
from exegesis.generate.draft import Target
from exegesis.generate.paths import Path
from exegesis.generate.variants import DEFAULT, Variant, is_data_dependent, twin_sources, variants
from exegesis.isa.opcode import Opcode
from exegesis.measure.bench import Bench
from exegesis.measure.finding import Finding
from exegesis.measure.latency import measure_latency
from exegesis.measure.settings import Settings
from exegesis.measure.throughput import measure_throughput
from exegesis.snippet import Snippet


class Experiment(NamedTuple):
    opcode: Opcode
    config: str
    variant: Variant
    # For latency: the paths, of which the longest is reported.
    paths: tuple[Path, ...] = ()

    def snippet(self, target: Target) -> Snippet:
        """The code that stands for the experiment where nothing is measured."""
        if self.paths:
            return serial.chain(self.opcode, self.paths[0], target, self.variant).snippet
        return parallel.block(self.opcode, target, self.variant).snippet

    def measure(self, bench: Bench, settings: Settings) -> Finding:
        if settings.mode == "latency":
            return measure_latency(bench, self.opcode, self.paths, self.variant, settings)
        if settings.mode == "inverse_throughput":
            return measure_throughput(bench, self.opcode, self.variant, settings)
        from exegesis.measure.uops import measure_uops

        return measure_uops(bench, self.opcode, self.variant, settings)


def experiments(opcode: Opcode, settings: Settings, condition: int | None = None) -> list[Experiment]:
    """Empty for the latency of an opcode that has no path from an input to an output."""
    chosen = variants(opcode)[: settings.max_configs]
    if condition is not None:
        chosen = [variant for variant in variants(opcode) if variant.condition == condition][:1] or chosen
    if settings.mode != "latency":
        return [Experiment(opcode, variant.config, variant) for variant in chosen]
    if settings.operand_pairs:
        return _operand_pairs(opcode, chosen)
    found = [
        Experiment(opcode, variant.config, variant, _default_paths(opcode, variant)) for variant in chosen
    ]
    return [experiment for experiment in found if experiment.paths]


def _default_paths(opcode: Opcode, variant: Variant) -> tuple[Path, ...]:
    candidates = paths.default_paths(opcode, variant)
    if variant.same_register:
        return tuple(path for path in candidates if path.source.position == twin_sources(opcode)[0])
    return tuple(candidates)


def _operand_pairs(opcode: Opcode, chosen: list[Variant]) -> list[Experiment]:
    # Speeds and idioms always get pairs of their own; other variants only on request.
    kinds = [DEFAULT._replace(config="slow" if is_data_dependent(opcode) else "")] * (DEFAULT in chosen)
    kinds += [
        variant
        for variant in variants(opcode)[1:]
        if variant.fast or variant.same_register or variant in chosen
    ]
    return [
        Experiment(opcode, f"{path} {variant.config}".strip(), variant, (path,))
        for variant in kinds
        for path in (
            _default_paths(opcode, variant) if variant.same_register else paths.all_paths(opcode, variant)
        )
    ]

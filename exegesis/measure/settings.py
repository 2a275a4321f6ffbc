"""What to measure, and how."""

from functools import cache
from typing import NamedTuple

from exegesis.errors import ExegesisError, nearest
from exegesis.generate.draft import Target
from exegesis.isa.table import all_opcodes, cpu_features, cpu_names
from exegesis.ports.model import PortMap
from exegesis.run import host

PHASES = ("prepare-snippet", "prepare-and-assemble-snippet", "assemble-measured-code", "measure")
CLOCKS = ("auto", "pmu", "tsc", "task-clock")
REPETITION_MODES = ("duplicate", "loop", "min", "middle-half-duplicate", "middle-half-loop")
AGGREGATIONS = ("min", "max", "mean", "min-variance")
_DEFAULT_MIN_INSTRUCTIONS = 10_000


class Repetition(NamedTuple):
    """llvm-exegesis's controls. With none of them set, the sampling adapts to the code and the machine."""

    min_instructions: int | None = None
    mode: str | None = None
    loop_body_size: int | None = None
    repeat_count: int | None = None
    aggregation: str | None = None

    @property
    def instructions(self) -> int:
        return self.min_instructions or _DEFAULT_MIN_INSTRUCTIONS


class Settings(NamedTuple):
    mode: str = "latency"
    clock: str = "auto"
    cpu_name: str = "native"
    triple: str = "x86_64-unknown-linux-gnu"
    # Features to add or remove, such as ('-avx512f',).
    attributes: tuple[str, ...] = ()
    phase: str = "measure"
    repetition: Repetition = Repetition()
    operand_pairs: bool = False
    max_configs: int = 1
    seed: int | None = None
    low_vector_registers: bool = False
    dummy_counters: bool = False
    validation_counters: tuple[str, ...] = ()
    # Return each benchmark's whole function too.
    dump: bool = False
    # Where the workers run; by default on one thread of each core.
    cpus: tuple[int, ...] = ()
    # For inferred uops: the port sets that all workers are to use.
    port_map: PortMap | None = None

    @property
    def executes(self) -> bool:
        return self.phase == "measure"

    @property
    def target(self) -> Target:
        features = _features(self.cpu_name, self.attributes, self.executes)
        return Target(features, self.seed, 8 if self.low_vector_registers else 32)


def resolve(settings: Settings) -> Settings:
    """Fill in what is left to the host, and refuse what it cannot honour."""
    if settings.executes or settings.cpu_name == "native":
        host.require_measurable()
    if settings.cpu_name == "native":
        settings = settings._replace(cpu_name=host.host().cpu_name)
    elif settings.cpu_name not in cpu_names():
        raise ExegesisError(f"unknown CPU '{settings.cpu_name}'{nearest(settings.cpu_name, cpu_names())}")
    if settings.triple.partition("-")[0] not in ("x86_64", "amd64"):
        raise ExegesisError(f"the triple '{settings.triple}' is not for x86_64")
    if settings.operand_pairs and settings.mode != "latency":
        raise ExegesisError("-operand-pairs needs -mode=latency")
    _features(settings.cpu_name, settings.attributes, settings.executes)
    if not settings.executes:
        return settings

    from exegesis.run import clocks, perf
    from exegesis.run.events import VALIDATION_EVENTS

    if settings.dummy_counters:
        if settings.validation_counters:
            raise ExegesisError("validation counters cannot be read with -use-dummy-perf-counters")
        return settings._replace(clock="tsc")
    for name in settings.validation_counters:
        perf.require(VALIDATION_EVENTS[name], f"the validation counter {name}")
    return settings._replace(clock=clocks.choose_clock(settings.clock))


@cache
def _features(cpu_name: str, attributes: tuple[str, ...], executes: bool) -> frozenset[str]:
    """What the named CPU has. Code that is going to run is also held to what the host has."""
    if host.can_measure() and cpu_name == host.host().cpu_name:
        features = host.host().features
    else:
        features = cpu_features(cpu_name) & host.host().features if executes else cpu_features(cpu_name)
    for attribute in attributes:
        name = attribute.lstrip("+-")
        if name not in features and name not in _known_features():
            raise ExegesisError(f"unknown feature '{name}'{nearest(name, _known_features())}")
        if attribute.startswith("-"):
            features -= {name}
        elif executes and name not in host.host().features:
            raise ExegesisError(f"-mattr=+{name} cannot be honoured: this CPU lacks it")
        else:
            features |= {name}
    return features


@cache
def _known_features() -> frozenset[str]:
    of_cpus = frozenset().union(*map(cpu_features, cpu_names()))
    return of_cpus.union(*(opcode.features for opcode in all_opcodes()))

"""Uops and ports of an opcode: from hardware counters where they are known, and else from timing."""

from typing import Any, NamedTuple

from exegesis import cache
from exegesis.errors import ExegesisError
from exegesis.generate import mixes, parallel
from exegesis.generate.parallel import Block
from exegesis.generate.variants import Variant
from exegesis.isa.opcode import Opcode
from exegesis.measure.bench import Bench
from exegesis.measure.counted import count_uops, counters_work
from exegesis.measure.finding import Finding
from exegesis.measure.settings import Repetition, Settings
from exegesis.ports import names
from exegesis.ports.discovery import discover
from exegesis.ports.inference import Inference, infer
from exegesis.ports.model import Blocker, PortMap
from exegesis.results.record import UOPS_KEY, Measurement
from exegesis.run import host
from exegesis.run.events import UOP_EVENTS

# Straight-line code runs at the decoders' pace, and prescribed readings cannot tell a steady neighbour.
OWN_REPETITION = "inference needs short loops and its own sampling, so the repetition flags have no effect"
_UNSURE_MAP = "the core was never quiet enough to be sure of its port sets"


def uses_counters(settings: Settings) -> bool:
    """The events are those of the host's large cores, whatever CPU the records are to name."""
    if settings.clock != "pmu" or settings.port_map or host.host().cpu_name not in UOP_EVENTS:
        return False
    return not set(settings.cpus or host.allowed_cpus()) <= host.efficiency_cpus()


def prepare(settings: Settings) -> Settings:
    """Choose between counters and inference once, so that a run's records share their keys and port names."""
    if settings.mode != "uops" or not settings.executes or settings.dummy_counters or settings.port_map:
        return settings
    from exegesis.measure.runner import workers

    with workers(settings) as pool:
        [found] = pool.run([_FindPorts(settings)])
    if isinstance(found, str):
        raise ExegesisError(f"cannot discover the execution ports: {found}")
    return settings._replace(port_map=found)


def measurement_keys(settings: Settings) -> list[str]:
    """The keys of every record that prepared settings give."""
    cpu_name = host.host().cpu_name
    if settings.port_map:
        return [*names.counter_keys(cpu_name, settings.port_map), UOPS_KEY]
    return list(UOP_EVENTS[cpu_name])


def measure_uops(bench: Bench, opcode: Opcode, variant: Variant, settings: Settings) -> Finding:
    cpu_name = host.host().cpu_name
    if uses_counters(settings):
        block = parallel.block(opcode, settings.target, variant)
        return count_uops(bench, block.snippet, UOP_EVENTS[cpu_name], settings, block.separable)

    port_map = settings.port_map or port_map_of(bench)
    block = parallel.block(opcode, settings.target._replace(reserved=mixes.BLOCKER_REGISTERS), variant)
    found = infer(bench.time, block, port_map, bench.known)
    if settings.repetition != Repetition():
        found = found._replace(notes=(*found.notes, OWN_REPETITION))
    return inferred_finding(block, found, port_map, cpu_name)


def port_map_of(bench: Bench) -> PortMap:
    """The port sets of the bench's core. Only those that undisturbed runs agreed on are cached."""
    if "port map" not in bench.known:
        core_kind = host.core_kind()
        stored = cache.load("ports", core_kind)
        found = _from_json(stored) if stored else discover(bench.time, bench.features, host.host().cpu_name)
        if found.trusted and not stored:
            cache.store("ports", core_kind, found)
        bench.known["port map"] = found
    port_map: PortMap = bench.known["port map"]
    return port_map


def inferred_finding(block: Block, found: Inference, port_map: PortMap, cpu_name: str) -> Finding:
    copies = block.snippet.copies
    keys = names.counter_keys(cpu_name, port_map)
    if found.usage is None:
        # A port starts at most one uop a cycle.
        loads = {key: min(found.most, found.cycles * ports.bit_count()) for key, ports in keys.items()}
    else:
        loads = names.pressure(found.usage, keys, len(port_map.labels)) if keys else {}
    measurements = [
        Measurement(key, round(load, 4), round(load * copies, 4), {}) for key, load in loads.items()
    ]
    measurements.append(
        Measurement(UOPS_KEY, found.most, round((found.slots + found.other_slots) * copies, 4), {})
    )
    doubt = found.doubt or ("" if port_map.trusted else _UNSURE_MAP)
    decided = found.fewest == found.most and (found.usage is not None or not keys)
    info: dict[str, Any] = {
        "quality": "noisy" if doubt else "inferred" if decided else "upper_bound",
        "interval": [1 if found.doubt else found.fewest, found.most],
    }
    if found.usage is not None:
        info["ports"] = port_map.notation(found.usage)
    if notes := [note for note in (doubt, *found.notes) if note]:
        info["notes"] = notes
    return Finding(block.snippet, tuple(measurements), info)


class _FindPorts(NamedTuple):
    """Gives the port map, or None where counters will do."""

    settings: Settings

    def __call__(self, bench: Bench) -> PortMap | None:
        if uses_counters(self.settings) and counters_work(bench, UOP_EVENTS[host.host().cpu_name]):
            return None
        # A pool outlives a run, and the core may have gone quiet since the last one.
        if (earlier := bench.known.get("port map")) and not earlier.trusted:
            del bench.known["port map"]
        return port_map_of(bench)

    def lost(self, cause: str) -> str:
        return cause


def _from_json(fields: list[Any]) -> PortMap:
    loose = PortMap(*fields)
    return loose._replace(
        blockers=tuple(Blocker(*blocker) for blocker in loose.blockers),
        labels=tuple((prefix, number) for prefix, number in loose.labels),
    )

"""Uops and ports of an opcode."""

from exegesis.errors import ExegesisError
from exegesis.generate import parallel
from exegesis.generate.variants import Variant
from exegesis.isa.opcode import Opcode
from exegesis.measure.bench import Bench
from exegesis.measure.counted import count_uops
from exegesis.measure.finding import Finding
from exegesis.measure.settings import Settings
from exegesis.run.events import UOP_EVENTS


def measure_uops(bench: Bench, opcode: Opcode, variant: Variant, settings: Settings) -> Finding:
    if settings.clock != "pmu" or settings.cpu_name not in UOP_EVENTS:
        raise ExegesisError(
            "-mode=uops needs hardware counters; use bare metal or a machine with a virtual PMU"
        )
    block = parallel.block(opcode, settings.target, variant)
    return count_uops(bench, block.snippet, UOP_EVENTS[settings.cpu_name], settings, block.separable)

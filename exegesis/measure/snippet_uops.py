"""Uops and ports of the user's code."""

from exegesis.errors import ExegesisError
from exegesis.measure.bench import Bench
from exegesis.measure.counted import count_uops
from exegesis.measure.finding import Finding
from exegesis.measure.settings import Settings
from exegesis.run.events import UOP_EVENTS
from exegesis.snippet import Snippet


def measure_snippet_uops(bench: Bench, snippet: Snippet, settings: Settings) -> Finding:
    if settings.clock != "pmu" or settings.cpu_name not in UOP_EVENTS:
        raise ExegesisError("-mode=uops needs hardware counters for a snippet")
    # With only `copies` instructions, nothing is taken for a helper and subtracted.
    whole = tuple(each for each in snippet.instructions if "prefix" not in each.opcode.traits)
    return count_uops(bench, snippet._replace(instructions=whole), UOP_EVENTS[settings.cpu_name], settings)

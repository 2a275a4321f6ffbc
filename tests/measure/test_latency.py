"""The arithmetic of chains, on made-up CPUs whose every latency is known."""

import pytest

from exegesis.generate import paths
from exegesis.generate.variants import DEFAULT
from exegesis.isa.table import cpu_features, opcode
from exegesis.measure.latency import measure_latency
from exegesis.measure.settings import Settings
from exegesis.timing import Estimate

SETTINGS = Settings(cpu_name="haswell", phase="prepare-snippet")
# These cut other dependencies, and are not on the chain.
FREE = {"MOV32ri": 0, "XOR32rr": 0, "MOVAPSrr": 0}


class MadeUpBench:
    features = cpu_features("haswell")

    def __init__(self, latencies, throughput=0.25):
        self.latencies = FREE | latencies
        self.throughput = throughput
        self.known = {}

    def time(self, snippet, is_chain=False, rough=False):
        chain = sum(self.latencies.get(instruction.opcode.name, 1) for instruction in snippet.instructions)
        cycles = max(
            chain * is_chain,
            self.throughput * snippet.copies * (snippet.instructions[0].opcode.name in self.latencies),
        )
        return Estimate(cycles, 0.99 * cycles, 1.01 * cycles)


def latency(bench, name):
    finding = measure_latency(bench, opcode(name), paths.default_paths(opcode(name)), DEFAULT, SETTINGS)
    return finding.measurements[0].value, finding.info["quality"]


@pytest.mark.parametrize("latencies", [{}, {"SETCCr": 2}, {"CMOV64rr": 2}])
def test_a_comparison_is_derived_whichever_flag_reader_is_slow(latencies):
    assert latency(MadeUpBench(latencies), "CMP64rr") == (pytest.approx(1), "derived")
    assert latency(MadeUpBench(latencies), "SETCCr") == (pytest.approx(latencies.get("SETCCr", 1)), "derived")


def test_a_closer_that_was_timed_on_a_busy_core_makes_the_result_noisy():
    class Busy(MadeUpBench):
        def time(self, snippet, **options):
            is_closer = snippet.instructions[0].opcode.name == "XOR64rr"
            return super().time(snippet, **options)._replace(trusted=not is_closer)

    assert latency(Busy({"MOV64rm": 4}), "MOV64rm") == (pytest.approx(4), "noisy")


def test_a_round_trip_that_cannot_be_split_gives_a_bound():
    bench = MadeUpBench({"MOVPDI2DIrr": 3, "MOVDI2PDIrr": 4})
    assert latency(bench, "MOVPDI2DIrr") == (pytest.approx(6), "upper_bound")


def test_a_chain_that_only_shows_the_throughput_is_lengthened():
    assert latency(MadeUpBench({"BSWAP64r": 2}, throughput=5), "BSWAP64r") == (pytest.approx(2), "derived")

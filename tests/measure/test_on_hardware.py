"""Figures that hold on every big x86-64 core since Haswell and Zen."""

from functools import cache

import pytest

from exegesis.generate.safety import refusal
from exegesis.isa.table import opcode, opcode_names
from exegesis.measure.runner import run_tasks
from exegesis.measure.settings import Repetition, Settings, resolve
from exegesis.measure.sweep import OpcodeTask
from exegesis.run import perf

pytestmark = pytest.mark.x86


@cache
def measure(name, **fields):
    """The records by config. On a loaded machine it may take several tries to get none that is noisy."""
    settings = resolve(Settings(**fields))
    if reason := refusal(opcode(name), settings.target.features):
        pytest.skip(reason)
    for _ in range(8):
        [outcome] = run_tasks([OpcodeTask(name, settings)], settings)
        assert [record.error for record in outcome.records if record.error] == []
        if all(record.quality != "noisy" for record in outcome.records):
            return {record.config: record for record in outcome.records}
    pytest.skip("the machine never got quiet enough")


def latency(name, pair="", **fields):
    return measure(name, operand_pairs=bool(pair), **fields)[pair].value


def throughput(name):
    return measure(name, mode="inverse_throughput")[""].value


def test_simple_latencies():
    assert latency("ADD32rr") == pytest.approx(1, rel=0.05)
    assert latency("IMUL64rr") == pytest.approx(3, rel=0.05)


def test_a_closing_instruction_is_subtracted():
    record = measure("CMP64rr")[""]
    assert record.value == pytest.approx(1, rel=0.1)
    assert record.measurements[0].per_snippet_value == pytest.approx(2, rel=0.1)
    assert record.quality == "derived"


def test_a_crossing_between_register_files_is_only_a_bound():
    record = measure("MOVPDI2DIrr")[""]
    assert record.quality == "upper_bound"
    assert record.value == pytest.approx(record.measurements[0].per_snippet_value - 1, abs=0.001)


def test_loads_chain_through_their_address():
    assert 3.8 < latency("MOV64rm") < 5.3
    assert latency("ADD32rm", "op1 -> op0") == pytest.approx(1, rel=0.1)
    assert 4.7 < latency("ADD32rm", "base -> op0") < 6.4


def test_modifying_memory_does_not_add_a_store_to_the_chain():
    assert latency("XADD32rm") < latency("ADD32rm") + 2.5


def test_a_store_gives_its_store_to_load_time():
    assert 3.5 < latency("MOV64mr") < 12


def test_idioms_get_records_of_their_own():
    assert latency("XOR32rr") == pytest.approx(1, rel=0.05)
    assert latency("PSUBSBrr") > 0.95
    assert latency("XOR32rr", "op1 -> op0 same-register") < 0.3


def test_flags_and_shift_counts_have_a_latency():
    assert latency("BT32rr") > 0.9
    assert latency("SHL32rCL") > 0.9


def test_the_two_results_of_a_multiplication_are_told_apart():
    assert latency("MUL64r", "RAX -> RDX") > latency("MUL64r", "RAX -> RAX") + 0.5


def test_division_has_a_fast_and_a_slow_case():
    assert 5 < latency("DIV64r", "RAX -> RAX fast") <= 1.05 * latency("DIV64r", "RAX -> RAX slow")


@pytest.mark.parametrize("name", ["DIV32r", "VPGATHERDDrm"])
def test_divisions_and_gathers_run_in_both_modes(name):
    assert 1 < throughput(name) <= 1.1 * latency(name)


def test_throughput_is_not_latency():
    assert throughput("ADC32rr") < 0.9 * latency("ADC32rr")
    assert throughput("VFMADD231PSYr") < 0.3 * latency("VFMADD231PSYr")


def test_the_counter_path_agrees_through_a_software_event():
    if cause := perf.why_unavailable(perf.TASK_CLOCK):
        pytest.skip(cause)
    assert latency("IMUL64rr", clock="task-clock") == pytest.approx(3, rel=0.05)


def test_hardware_counters_agree():
    if cause := perf.why_unavailable(perf.CYCLES):
        pytest.skip(cause)
    assert latency("IMUL64rr", clock="pmu") == pytest.approx(3, rel=0.03)


@pytest.mark.parametrize("mode", ["duplicate", "loop", "min", "middle-half-duplicate", "middle-half-loop"])
def test_every_repetition_mode_agrees(mode):
    assert latency("IMUL64rr", repetition=Repetition(2000, mode)) == pytest.approx(3, rel=0.08)


@pytest.mark.parametrize(
    "fields", [{"operand_pairs": True}, {"mode": "inverse_throughput", "max_configs": 3}]
)
def test_no_generated_snippet_faults(fields):
    """All of the irregular legacy opcodes, and a sample of the rest."""
    settings = resolve(Settings(dummy_counters=True, **fields))
    names = [name for at, name in enumerate(opcode_names()) if at % 13 == 0 or not name.startswith("V")]
    outcomes = list(run_tasks((OpcodeTask(name, settings, named=False) for name in names), settings))
    assert {
        outcome.name: record.error for outcome in outcomes for record in outcome.records if record.error
    } == {}
    assert sum(bool(outcome.records) for outcome in outcomes) > 1500

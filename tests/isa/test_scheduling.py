import csv
import random
import re
import subprocess

import pytest

from exegesis.errors import ExegesisError
from exegesis.isa import scheduling, table
from exegesis.isa.scheduling import class_name, model_for
from tests.results.samples import record, write

MODEL_BY_CPU = scheduling._data()["cpus"]
ONE_CPU_A_MODEL = {
    model: cpu for cpu, model in MODEL_BY_CPU.items() if model and "64bit" in table.cpu_features(cpu)
}.values()


def cost_of(cpu, instruction):
    model = model_for(cpu)
    return model.cost(model.class_of(instruction))


def test_the_data_matches_the_opcode_table():
    data = scheduling._data()
    assert data["opcode_classes"] == [opcode.sched_class for opcode in table.all_opcodes()]
    assert set(data["cpus"]) == set(table.cpu_names())


def test_a_zero_idiom_has_its_own_class():
    assert cost_of("haswell", "XOR32rr EAX EAX EAX").latency == 0
    assert cost_of("haswell", "XOR32rr EAX EAX ECX").latency == 1
    assert cost_of("haswell", "XOR32rr").latency == 1


def test_a_variant_may_name_a_register():
    assert cost_of("haswell", "ADC32ri8 ECX ECX i_0x0").latency == 1
    assert cost_of("haswell", "ADC32ri8 EAX EAX i_0x0").latency == 2


def test_a_group_sums_its_ports():
    cost = cost_of("icelake-server", "ADD32rm EAX EAX RDI i_0x1 %noreg i_0x0 %noreg")
    assert cost.ports == "1*ICXPort23+1*ICXPort0156"
    assert [cost.pressure[f"ICXPort{name}"] for name in ("0", "2", "23", "49")] == [0.25, 0.5, 1, 0]


@pytest.mark.parametrize("cpu", ["haswell", "alderlake", "znver4", "bdver2"])
def test_pressure_is_conserved_and_balanced(cpu):
    model = model_for(cpu)
    by_name = {resource.name: resource for resource in model.resources}
    units = {n: r for n, r in enumerate(model.resources) if n and r.units == {n}}
    for cost in filter(None, map(model.cost, range(len(scheduling._data()["class_names"])))):
        load = {number: cost.pressure[unit.name] for number, unit in units.items()}
        assert sum(load.values()) == pytest.approx(sum(cycles for _, cycles in cost.uses), abs=1e-4)
        for number, unit in units.items():
            # A loaded unit is the least loaded of at least one use that may go to it.
            lowest = [
                min(load[other] / units[other].capacity for other in by_name[name].units)
                for name, _ in cost.uses
                if number in by_name[name].units
            ]
            assert load[number] / unit.capacity <= max(lowest, default=0) + 1e-4


def test_cpus_without_a_model():
    assert model_for("i486") is None
    with pytest.raises(ExegesisError, match="did you mean haswell"):
        model_for("haswel")


def random_instruction(opcode, generator):
    registers = ["RAX", "EAX", "AX", "R9", "R9", "R9", "%noreg"]
    numbers = [0, 0, 1, 1, 2, 4, 6, 7, 8, 0x88, 0x100, -1, *range(16)]
    words = [
        generator.choice(registers) if operand.reg_class else f"i_0x{generator.choice(numbers):x}"
        for operand in opcode.operands
    ]
    return " ".join([opcode.name, *words])


@pytest.mark.llvm
@pytest.mark.parametrize("cpu", ONE_CPU_A_MODEL)
def test_classes_and_figures_are_llvms(cpu, tmp_path):
    model, generator = model_for(cpu), random.Random(cpu)
    variants = [table.opcode_at(int(index)) for index in scheduling._data()["models"][model.name]["variants"]]
    others = [table.opcode(name) for name in generator.sample(table.opcode_names(), 200)]
    instructions = [random_instruction(opcode, generator) for opcode in variants * 6 + others]
    records = [record(text, 9999.0, cpu=cpu, config=str(index)) for index, text in enumerate(instructions)]
    command = ["llvm-exegesis-22", "-mode=analysis", f"-benchmarks-file={write(tmp_path / 'a', *records)}"]
    command += [
        f"-analysis-clusters-output-file={tmp_path / 'csv'}",
        "-analysis-inconsistencies-output-file=-",
    ]
    page = subprocess.run(command, capture_output=True, text=True, check=True).stdout

    rows = csv.DictReader((tmp_path / "csv").read_text().splitlines())
    classes = [model.class_of(text) for text in instructions]
    assert [row["sched_class"] for row in rows] == [class_name(number) for number in classes]
    figures = r"'>([^<]+)</span> contains.*?<tr><td>&#10004;</td><td>[^<]+</td>"
    figures += r"<td>(\d+)</td><td><ul>(.*?)</ul></td><td>([\d.]+)"
    theirs = {
        name: (int(uops), max(map(int, re.findall(r"<li>(-?\d+)", writes)), default=0), throughput)
        for block in page.split('<div class="inconsistency">')
        for name, uops, writes, throughput in re.findall(figures, block.replace('"', "'"))
    }
    costs = {class_name(number): model.cost(number) for number in classes if model.cost(number)}
    assert theirs == {name: (c.uops, c.latency, f"{c.inverse_throughput:.2f}") for name, c in costs.items()}

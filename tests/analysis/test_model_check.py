import pytest

from exegesis.analysis.model_check import check_model, check_record
from exegesis.analysis.pipeline import Settings, analyse
from exegesis.isa.scheduling import model_for
from exegesis.results.record import Measurement
from tests.results.samples import ADD, IMUL, LOAD, record


def checked(one):
    return check_record(one, one.details, model_for(one.cpu_name))


@pytest.mark.parametrize(
    ("value", "details", "differs"),
    [
        (3.1, {}, False),
        (3.11, {}, True),
        (2.8, {}, True),
        (3.5, {"interval": [3.05, 3.6]}, False),
        (3.5, {"interval": [3.4, 3.6]}, True),
        (3.5, {"interval": "wide"}, True),
        (9.0, {"quality": "upper_bound"}, False),
        (2.0, {"quality": "upper_bound"}, True),
        (9.0, {"limited_by": "front end"}, False),
    ],
)
def test_a_latency_against_a_model_of_three(value, details, differs):
    assert checked(record(IMUL, value, **details)).differs == differs


def test_throughput():
    (cell,) = checked(record(ADD, 0.5, "inverse_throughput")).cells
    assert (cell.model, cell.differs, cell.size) == (0.25, True, 1)


def test_only_the_cell_that_differs_is_marked():
    values = {"ICXPort0": 0.25, "ICXPort23": 1.0, "ICXPort5": 0.9, "Unheard": 7, "NumMicroOps": 2.0}
    one = record("ADD32rm EAX EAX RDI i_0x1 %noreg i_0x0 %noreg", values, "uops", cpu="icelake-server")
    verdicts = [(cell.model, cell.differs) for cell in checked(one).cells]
    assert verdicts == [(0.25, False), (1, False), (0.25, True), (None, False), (2, False)]


def test_numbered_resources_of_2018():
    (cell,) = checked(record(IMUL, {"4": 1.0}, "uops")).cells
    assert (cell.key, cell.differs) == ("HWPort1", False)


@pytest.mark.parametrize(
    ("one", "reason"),
    [
        (record(error="crashed"), "no result"),
        (record(value=9, config="op1 -> CF"), "one operand pair"),
        (record(value=9, source="a.s"), "a user's snippet"),
        (record(value=9, path="op5 -> mem"), "a store-to-load time"),
        (
            record([ADD, IMUL])._replace(measurements=(Measurement("latency", 2, 4),)),
            "a mean over different opcodes",
        ),
        (record("PHI"), "not in the model"),
    ],
)
def test_what_the_model_does_not_describe_is_left_out(one, reason):
    assert checked(one) == reason


def test_a_corrected_chain_is_compared():
    chain = record([ADD, IMUL])._replace(measurements=(Measurement("latency", 2, 5),))
    assert checked(chain).differs


def test_classes_are_ranked_by_size_and_opcodes():
    alu = [record(text, 2.0) for text in (ADD, ADD, "ADD64rr RAX RAX RCX", "ADD16rr AX AX CX")]
    records = [record(IMUL, 6.0), record(LOAD, 20.0), *alu, record("ADD8rr AL AL CL", 1.0)]
    check = check_model([(one, None) for one in records], model_for("haswell"))
    ranking = [(finding.name, finding.score, len(finding.opcodes)) for finding in check.findings]
    assert ranking == [("WriteALU", 3, 3), ("WriteLoad", 2, 1), ("WriteIMul64Reg", 1, 1)]
    assert (check.compared, check.disagreeing) == (7, 6)


def test_lone_records_are_checked_and_unstable_ones_kept_apart():
    records = [record(IMUL, 7.0), *[record(ADD, 2.0), record(ADD, 4.0)] * 3]
    for unstable_only, opcode in ((False, "IMUL64rr"), (True, "ADD32rr")):
        (finding,) = analyse(records, Settings(unstable_only=unstable_only)).check().findings
        assert finding.opcodes == (opcode,)

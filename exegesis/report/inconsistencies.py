"""The ranked disagreements with LLVM's model, as an HTML page or as JSON."""

import json
from statistics import fmean
from typing import Any, NamedTuple

from exegesis.analysis.model_check import Cell, Checked, Finding, ModelCheck
from exegesis.analysis.pipeline import Analysis
from exegesis.results.figure import Figure, legend, marked
from exegesis.results.record import Record


class _Summary(NamedTuple):
    """One table cell, for the like cells of several records."""

    mean: str
    spread: str
    differs: bool


class _Line(NamedTuple):
    cluster_id: int | None
    records: list[Record]
    cells: list[_Summary]


def inconsistencies_html(analysis: Analysis, check: ModelCheck) -> str:
    from exegesis.report.templating import render

    findings = [(finding, _lines(finding)) for finding in check.findings]
    marks = ", ".join(legend())
    return render("inconsistencies.html", analysis=analysis, check=check, findings=findings, legend=marks)


def _lines(finding: Finding) -> list[_Line]:
    """Records share a line if they share a cluster, their qualities and the cells that differ."""
    groups: dict[object, list[Checked]] = {}
    for position, item in enumerate(finding.checked):
        verdicts = tuple([(cell.differs, cell.measured.quality) for cell in item.cells])
        groups.setdefault(position if item.cluster_id is None else (item.cluster_id, verdicts), []).append(
            item
        )
    return [
        _Line(
            items[0].cluster_id,
            [item.record for item in items],
            [_summary(cells) for cells in zip(*(item.cells for item in items), strict=False)],
        )
        for items in groups.values()
    ]


def _summary(cells: tuple[Cell, ...]) -> _Summary:
    values = [cell.measured.value for cell in cells]
    first = cells[0]
    low, high = (first.measured.interval if len(cells) == 1 else None) or (min(values), max(values))
    spread = f"[{low:.2f}, {high:.2f}]" if high - low >= 0.005 else ""
    return _Summary(marked(Figure(fmean(values), None, first.measured.quality)), spread, first.differs)


def inconsistencies_json(analysis: Analysis, check: ModelCheck) -> str:
    document = {
        "version": 1,
        "cpu": analysis.cpu,
        "triple": analysis.triple,
        "epsilon": analysis.settings.inconsistency_epsilon,
        "compared": check.compared,
        "disagreeing": check.disagreeing,
        "left_out": check.left_out,
        "classes": [_class_object(finding) for finding in check.findings],
    }
    return json.dumps(document) + "\n"


def _class_object(finding: Finding) -> dict[str, Any]:
    cost = finding.cost
    return {
        "sched_class": finding.name,
        "score": round(finding.score, 3),
        "model": {
            "latency": cost.latency,
            "inverse_throughput": cost.inverse_throughput,
            "uops": cost.uops,
            "ports": cost.ports,
        },
        "opcodes": finding.opcodes,
        "agreeing": sum(not item.differs for item in finding.checked),
        "records": [_record_object(item) for item in finding.checked if item.differs],
    }


def _record_object(item: Checked) -> dict[str, Any]:
    return {
        "opcode": item.record.opcode_name,
        "config": item.record.config,
        "instruction": item.record.instructions[0],
        "cluster_id": item.cluster_id,
        "differences": [
            {"key": cell.key, **cell.measured._asdict(), "model": cell.model}
            for cell in item.cells
            if cell.differs
        ],
    }

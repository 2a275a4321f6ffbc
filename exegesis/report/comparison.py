"""A comparison of two sets of figures, as lines for a terminal or as JSON."""

import json
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from click import style

from exegesis.analysis.comparison import Comparison, Difference
from exegesis.results.export import LEGEND, QUALITY_MARKS, marked, printable
from exegesis.results.figure import Figure
from exegesis.results.figure_files import Figures, Subject
from exegesis.results.loading import counted
from exegesis.results.record import MODES


def comparison_lines(first: Figures, second: Figures, comparison: Comparison, width: int) -> Iterator[str]:
    """Yield styled lines. They are padded here, as a table library takes seconds over a whole sweep."""
    differences, agreeing, undecided, only_first, only_second = comparison
    for letter, side in (("A", first), ("B", second)):
        facts = ", ".join(filter(None, [side.cpu, counted(len(side.by_subject), "figure")]))
        yield f"{style(letter, bold=True)}  {printable(f'{side.name} ({facts})')}"
    yield ""
    yield (
        f"{counted(len(differences) + agreeing + undecided, 'figure')} on both sides: "
        f"{style(f'{len(differences):,} different', bold=True)}, {agreeing:,} alike within their intervals"
        + (f", {undecided:,} not comparable (a bound or an uncorrected chain)" if undecided else "")
    )
    if differences:
        yield ""
        yield from _table(differences)
        if any(figure.quality in QUALITY_MARKS for _, *figures in differences for figure in figures):
            yield style(LEGEND, dim=True)
    yield from _only_in("A", only_first, width)
    yield from _only_in("B", only_second, width)


def _table(differences: Sequence[Difference]) -> Iterator[str]:
    table = [("Instruction", "Mode", "A", "", "B", "", "B/A")]
    for difference in differences:
        subject, one, other = difference
        ratio = "-" if difference.ratio is None else f"{difference.ratio:.2f}x"
        table.append(
            (_name(subject), subject.mode, marked(one), _range(one), marked(other), _range(other), ratio)
        )
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    heading, *body = (
        [f"{cell:{align}{width}}" for cell, align, width in zip(row, "<<><><>", widths, strict=True)]
        for row in table
    )
    yield style("  ".join(heading), bold=True)
    for difference, (name, mode, a, a_range, b, b_range, ratio) in zip(differences, body, strict=True):
        colour = "red" if difference.second.value > difference.first.value else "green"
        cells = (
            name,
            mode,
            a,
            style(a_range, dim=True),
            b,
            style(b_range, dim=True),
            style(ratio, fg=colour),
        )
        yield "  ".join(cells)


def _range(figure: Figure) -> str:
    return "[{:.2f}, {:.2f}]".format(*figure.interval) if figure.interval else ""


def _name(subject: Subject) -> str:
    both = subject.opcode and subject.config
    return printable(f"{subject.opcode} ({subject.config})" if both else subject.opcode or subject.config)


def _only_in(letter: str, subjects: Sequence[Subject], width: int) -> Iterator[str]:
    for mode in MODES:
        if names := [_name(subject) for subject in subjects if subject.mode == mode]:
            yield ""
            yield style(f"Only in {letter}, {mode} ({len(names):,}):", bold=True)
            yield from textwrap.wrap(
                ", ".join(names),
                max(width, 40),
                initial_indent="  ",
                subsequent_indent="  ",
                break_on_hyphens=False,
            )


def comparison_json(first: Figures, second: Figures, comparison: Comparison) -> str:
    def described(difference: Difference) -> dict[str, Any]:
        figures = {"first": difference.first._asdict(), "second": difference.second._asdict()}
        return difference.subject._asdict() | figures | {"ratio": difference.ratio}

    return json.dumps(
        {
            "first": {"file": first.name, "cpu": first.cpu},
            "second": {"file": second.name, "cpu": second.cpu},
            "differences": [described(difference) for difference in comparison.differences],
            "agreeing": comparison.agreeing,
            "undecided": comparison.undecided,
            "only_first": [subject._asdict() for subject in comparison.only_first],
            "only_second": [subject._asdict() for subject in comparison.only_second],
        },
        indent=1,
    )

"""Prints the comparison of two result files or exported tables."""

import shutil

from exegesis.analysis.comparison import compare
from exegesis.cli.colour import echo
from exegesis.cli.result_files import warn
from exegesis.errors import ExegesisError
from exegesis.report.comparison import comparison_json, comparison_lines
from exegesis.results.figure_files import read_figures
from exegesis.results.reader import garbage_collection_paused


def compare_results(first: str, second: str, as_json: bool = False) -> None:
    if first == second == "-":
        raise ExegesisError("only one side can be standard input")
    with garbage_collection_paused():
        one, other = read_figures(first), read_figures(second)
        warn(one.warnings + other.warnings)
        comparison = compare(one.by_subject, other.by_subject)
    if as_json:
        echo(comparison_json(one, other, comparison))
    else:
        lines = comparison_lines(one, other, comparison, shutil.get_terminal_size((110, 24)).columns)
        echo("\n".join(lines))

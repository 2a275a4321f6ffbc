"""`exegesis show`."""

import contextlib
from typing import Any

import click

from exegesis.cli.arguments import split_lists
from exegesis.cli.options import MACHINE, settings_from
from exegesis.errors import ExegesisError
from exegesis.results.record import MODES, Record


@click.command(params=[click.Argument(["patterns"], nargs=-1, required=True), *MACHINE])
def command(patterns: tuple[str, ...], **options: Any) -> None:
    """Measure opcodes and print their latency, throughput, uops and ports.

    A pattern is an LLVM name, a mnemonic or a glob. A single opcode also gets its operand pairs.

    \b
    Examples:
      exegesis show MUL64r
      exegesis show imul 'VPERMD*'
    """
    from exegesis.cli.progress import progress
    from exegesis.cli.summary import Summary
    from exegesis.measure.runner import run_tasks
    from exegesis.measure.selection import tasks_for_patterns
    from exegesis.report.terminal import figure_lines
    from exegesis.results.rows import join_records

    patterns = split_lists(patterns)
    latency = settings_from(options)
    count = len(tasks_for_patterns(patterns, latency))
    runs = [settings_from(options, mode=mode) for mode in MODES]
    runs += [latency._replace(operand_pairs=True)] * (count == 1)
    records: list[Record] = []
    summary = Summary()
    with progress(count * len(runs)) as advance:
        for settings in runs:
            tasks = [task._replace(named=False) for task in tasks_for_patterns(patterns, settings)]
            with contextlib.closing(run_tasks(tasks, settings)) as outcomes:
                for outcome in outcomes:
                    records += outcome.records
                    if settings.mode == "inverse_throughput" and outcome.skipped:
                        summary.add(outcome)
                    advance()
    if records:
        click.echo("\n".join(figure_lines(join_records(records))))
    for line in summary.lines():
        click.echo(line, err=True)
    if all(record.error for record in records):
        raise ExegesisError("no benchmark gave a result")

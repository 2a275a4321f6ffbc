"""`exegesis report`."""

import click

from exegesis.cli.result_files import check_output, load_rows, write_output
from exegesis.wording import counted


@click.command("report", short_help="Make a web page of result files.")
@click.argument("files", nargs=-1, required=True)
@click.option("--output", default="report.html", show_default=True, metavar="FILE", help="- is stdout.")
def command(files: tuple[str, ...], output: str) -> None:
    """Make one self-contained web page of result FILES (- reads standard input).

    The modes of each CPU are joined into one table that can be searched, sorted and filtered. Each figure is
    checked against LLVM's scheduling model. Several CPUs stand side by side.

    \b
    Examples:
      exegesis report latency.yaml throughput.yaml uops.yaml
      exegesis report zen5/*.yaml icelake/*.yaml -output=both.html
    """
    from exegesis.report.page import report_html
    from exegesis.results.reader import display_name, garbage_collection_paused

    check_output(output, files)
    with garbage_collection_paused():
        rows = load_rows(files)
        write_output(output, report_html(rows, [display_name(file) for file in files]))
    if output != "-":
        click.echo(f"Wrote {counted(len(rows), 'row')} to {output}", err=True)

"""`exegesis compare`."""

import click

from exegesis.cli.compare_results import compare_results


@click.command("compare", short_help="Show what differs between two sets of results.")
@click.argument("first")
@click.argument("second")
@click.option(
    "--format",
    "format_name",
    type=click.Choice(["text", "json"], case_sensitive=False),
    default="text",
    show_default=True,
    help="json is for scripts.",
)
def command(first: str, second: str, format_name: str) -> None:
    """Show the figures that differ beyond both intervals, largest ratio first, and what only one side has.

    FIRST and SECOND are each a result file, a CSV file from `exegesis export`, or - for standard input.

    \b
    Examples:
      exegesis compare before.yaml after.yaml
      exegesis compare zen5.csv icelake.csv -format=json
    """
    compare_results(first, second, as_json=format_name == "json")

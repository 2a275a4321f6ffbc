"""The flags that choose the user's own code as the benchmark."""

from typing import Any

import click

from exegesis.errors import ExegesisError
from exegesis.measure.settings import Settings

OPTIONS: list[click.Option] = [click.Option(["--snippets-file"], multiple=True, hidden=True)]


def is_requested(options: dict[str, Any]) -> bool:
    return bool(options["snippets_file"])


def tasks(options: dict[str, Any], settings: Settings) -> list[Any]:
    raise ExegesisError("-snippets-file is not supported")

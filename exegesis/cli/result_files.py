"""What the commands that read result files share: warnings, loading and saving."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from exegesis.errors import ExegesisError
from exegesis.wording import counted

if TYPE_CHECKING:
    from exegesis.results.rows import Row


def warn(messages: Iterable[str]) -> None:
    for message in messages:
        click.echo(f"exegesis: warning: {message}", err=True)


def machine_and_file(argument: str) -> tuple[str, str]:
    """Split NAME=FILE. A file that has such a name is only a file."""
    machine, _, file = argument.partition("=")
    is_named = machine and file and os.sep not in machine and not os.path.lexists(argument)
    return (machine, file) if is_named else ("", argument)


def load_rows(inputs: Sequence[tuple[str, str]]) -> list["Row"]:
    """Join the files of each machine. Those with no machine's name go by their CPU's."""
    from exegesis.results.loading import load_records
    from exegesis.results.rows import join_records

    rows = []
    for machine in dict.fromkeys(machine for machine, _ in inputs):
        files = [file for owner, file in inputs if owner == machine]
        records, warnings = load_records(files)
        warn(warnings)
        joined = join_records(records, machine)
        repeated = sum(result.runs > 1 for row in joined for result in row.results)
        if repeated and len(files) > 1 and not machine:
            merged = f"repeated records were merged into {counted(repeated, 'figure')}"
            warn([f"{merged}; if the files are of different machines, give them as NAME=FILE"])
        rows += joined
    if not rows:
        raise ExegesisError("there are no records to show")
    return rows


def check_output(output: str, others: Iterable[str]) -> None:
    """Refuse, before any work is done, an output that cannot be written or that is one of `others`."""
    path = Path(output)
    if output == "-" or _is_device(path):
        return
    if any(other != "-" and os.path.realpath(other) == os.path.realpath(output) for other in others):
        raise ExegesisError(f"{output} is named twice, and would be overwritten; choose another output file")
    if os.path.isdir(output):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        raise ExegesisError(f"cannot write {output}: it is a directory")
    if not os.path.isdir(path.parent):  # noqa: PTH112
        raise ExegesisError(f"cannot write {output}: there is no directory {path.parent}")


def write_output(output: str, text: str) -> None:
    """Write to stdout for '-'. An existing file is replaced only once the new one is whole."""
    data = text.encode(errors="replace")
    if output == "-":
        click.echo(data, nl=False)
        return
    try:
        if _is_device(Path(output)):
            Path(output).write_bytes(data)
        else:
            _replace(Path(output).resolve(), data)
    except OSError as error:
        raise ExegesisError(f"cannot write {output}: {error.strerror}") from None


def _replace(path: Path, data: bytes) -> None:
    draft = path.with_name(f".exegesis-{os.getpid()}.tmp")
    try:
        draft.write_bytes(data)
        if path.exists():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _is_device(path: Path) -> bool:
    """Whether it is something like /dev/null, /dev/stdout or a pipe, which must be written in place."""
    return path.parent == Path("/dev") or (os.path.exists(path) and not (path.is_file() or path.is_dir()))  # noqa: PTH110

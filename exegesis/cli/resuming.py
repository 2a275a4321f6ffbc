"""Keeps -resume from taking the record of other code for that of a snippet or block of the same name."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from exegesis.errors import ExegesisError
from exegesis.results.output import Output


def require_same_code(tasks: Iterable[Any], options: dict[str, Any]) -> None:
    """The tasks have a `name` and a `checksum`."""
    if not options["resume"]:
        return
    checksums = defaultdict(set)
    for task in tasks:
        checksums[task.name].add(task.checksum)
    path = (options["benchmarks_file"] or ("-",))[-1] or "-"
    with Output(path) as output:
        for record in output.resume():
            details, wanted = record.details, checksums[record.config]
            if "source" in details and wanted and details.get("checksum") not in wanted:
                raise ExegesisError(
                    f"cannot resume {path}: its record of {record.config or details['source']!r} is of other "
                    "code than this run's; drop -resume, or write to another file"
                )

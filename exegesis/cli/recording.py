"""Runs tasks into a result file: sharding, resuming, progress and the closing summary."""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sized
from itertools import islice
from typing import Any

import click

from exegesis.cli.progress import progress
from exegesis.cli.summary import Summary
from exegesis.errors import ExegesisError
from exegesis.measure.runner import run_tasks
from exegesis.measure.settings import Settings
from exegesis.measure.sweep import SKIPPED_MEASUREMENT
from exegesis.results.output import Output
from exegesis.results.record import Record

_PHASES = ("a dry run", "a measurement")


def record_tasks(
    tasks: Iterable[Any],
    settings: Settings,
    options: dict[str, Any],
    on_record: Callable[[Record], object] = lambda _: None,
) -> None:
    """Tasks have a `name`, and a field `done` for the configs that need not be measured again.

    A record belongs to the task named by its opcode or, if it is of a user's code, by its config.
    `on_record` sees every record of the file, those of a resumed run included.
    """
    path = (options.get("benchmarks_file") or ("-",))[-1] or "-"
    shard = options["shard"] or slice(0, None, 1)
    total = len(range(len(tasks))[shard]) if isinstance(tasks, Sized) else None
    tasks = islice(tasks, shard.start, None, shard.step)
    summary = Summary()
    function = b""
    with Output(path) as output:
        if options["resume"]:
            earlier = _shown_to(on_record, output.resume())
            tasks = _without_done(tasks, _earlier_configs(earlier, settings, path, summary))
        try:
            with (
                progress(
                    total, options["measurements_print_progress"], records_on_stdout=path == "-"
                ) as advance,
                contextlib.closing(run_tasks(tasks, settings)) as outcomes,
            ):
                for outcome in outcomes:
                    output.write(_shown_to(on_record, outcome.records))
                    if outcome.trace:
                        click.echo("\n  ".join([f"One pass of {outcome.name}:", *outcome.trace]), err=True)
                    summary.add(outcome)
                    function = outcome.function or function
                    advance()
        except KeyboardInterrupt:
            if output.holds_this_run:
                click.echo(f"exegesis: {path} holds the records so far; continue with -resume", err=True)
            raise
    if function:
        from exegesis.cli.object_file import dump_object

        dump_object(function, options["dump_object_to_disk"])
    for line in summary.lines():
        click.echo(line, err=True)
    if summary.all_failed and total != 0:
        raise ExegesisError("no benchmark gave a result")


def _shown_to(on_record: Callable[[Record], object], records: Iterable[Record]) -> Iterator[Record]:
    for record in records:
        on_record(record)
        yield record


def _earlier_configs(
    records: Iterable[Record], settings: Settings, path: str, summary: Summary
) -> dict[str, Counter[str]]:
    configs: dict[str, Counter[str]] = defaultdict(Counter)
    measures = settings.executes and not settings.dummy_counters
    keys = ""
    if measures and settings.mode == "uops":
        from exegesis.measure.uops import measurement_keys

        # Counted and inferred uops have different keys, which one file must not mix.
        keys = " ".join(measurement_keys(settings))
    for record in records:
        details = record.details
        differences = [("mode", record.mode, settings.mode), ("CPU", record.cpu_name, settings.cpu_name)]
        if record.measurements and keys and record.mode == settings.mode:
            differences.append(("list of keys", " ".join(entry.key for entry in record.measurements), keys))
        if not record.error or record.error == SKIPPED_MEASUREMENT:
            differences.append(("phase", _PHASES[bool(record.measurements)], _PHASES[measures]))
        for what, found, wanted in differences:
            if found != wanted:
                raise ExegesisError(
                    f"cannot resume {path}: its {what} is {found}, and this run's is {wanted}"
                )
        configs[record.config if "source" in details else record.opcode_name][record.config] += 1
        summary.resumed += 1
    return configs


def _without_done(tasks: Iterable[Any], configs: dict[str, Counter[str]]) -> Iterator[Any]:
    # What was asked for twice has a record for each time.
    asked: Counter[tuple[str, int | None]] = Counter()
    for task in tasks:
        if task.name not in configs:
            yield task
            continue
        request = task.name, getattr(task, "condition", None)
        asked[request] += 1
        done = frozenset(config for config, count in configs[task.name].items() if count >= asked[request])
        yield task._replace(done=done)

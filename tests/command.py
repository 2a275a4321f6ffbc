"""Runs the command line as a user does."""

import subprocess
import sys

from exegesis.results.reader import parse_records

EXEGESIS = [sys.executable, "-m", "exegesis"]


def run(*arguments, **options):
    return subprocess.run(
        [*EXEGESIS, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options
    )


def records(*arguments):
    result = run(*arguments)
    assert result.returncode == 0, result.stderr
    return parse_records(result.stdout, "stdout")


def failure(*arguments, **options):
    """The message of a run that must exit 1 without a traceback."""
    result = run(*arguments, **options)
    assert result.returncode == 1, result.stderr
    assert "Traceback" not in result.stderr
    return result.stderr

"""The errors that a user can cause and correct."""

from collections.abc import Iterable


class ExegesisError(Exception):
    """Bad input, or a request that this machine cannot honour. The message is meant for the user."""


def nearest(name: str, known: Iterable[str]) -> str:
    """Return '; did you mean A, B?' for the known names closest to `name`, or '' if none is close."""
    import difflib

    spellings = {candidate.lower(): candidate for candidate in known}
    matches = difflib.get_close_matches(name.lower(), spellings, n=3, cutoff=0.7)
    return f"; did you mean {', '.join(spellings[match] for match in matches)}?" if matches else ""

"""Assembly text as lines that remember where they came from, with comments apart and includes expanded."""

import os
import re
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

from exegesis.errors import ExegesisError

LARGEST_TEXT = 4 << 20
MOST_INCLUDES = 1000
_DEEPEST_INCLUDE = 64
_SHOWN_COLUMNS = 200

# Strings and character constants are matched so that a '#' within one starts no comment.
_TOKEN = re.compile(
    r"""  (?P<directive>\.include|\.incbin) [ \t]* "(?P<name>[^"\n]*)"
        | "(?:\\.|[^"\\\n])*+"? | '\\?.'
        | (?:\#|//)+ (?P<comment>[^\n]*)
        | /\* (?P<block>(?s:.*?)) (?P<closed>\*/|\Z)""",
    re.VERBOSE | re.IGNORECASE,
)


class Line(NamedTuple):
    file: str
    number: int
    # As written.
    text: str
    # The same columns, with comments and includes blanked out.
    code: str = ""
    comments: tuple[str, ...] = ()

    def error(self, message: str, column: int | None = None) -> ExegesisError:
        """An error that shows this line, and a caret under a column counted from 0."""
        shown = "".join(char if char.isprintable() else " " for char in self.text[:_SHOWN_COLUMNS])
        if column is None:
            return ExegesisError(f"{self.file}:{self.number}: {message}\n  {shown}")
        caret = f"\n  {' ' * column}^" if column < _SHOWN_COLUMNS else ""
        return ExegesisError(f"{self.file}:{self.number}:{column + 1}: {message}\n  {shown}{caret}")


class File(NamedTuple):
    name: str
    text: str


# From the including file's name and the name that it gives, to the included file.
Include = Callable[[str, str], File]


def read_text(stream: BinaryIO, name: str) -> str:
    data = stream.read(LARGEST_TEXT + 1)
    if len(data) > LARGEST_TEXT:
        raise ExegesisError(f"{name} is larger than {LARGEST_TEXT >> 20} MiB")
    if b"\0" in data:
        raise ExegesisError(f"{name} is not UTF-8 text")
    return data.decode("utf-8-sig", errors="replace")


def read_file(path: str) -> File:
    try:
        with open(path, "rb") as stream:  # noqa: PTH123
            return File(path, read_text(stream, path))
    except (OSError, ValueError) as error:
        raise ExegesisError(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None


def beside(including: str, name: str) -> File:
    """The Include of files on disk."""
    return read_file(os.path.join(os.path.dirname(including), name))  # noqa: PTH118, PTH120


def read_lines(file: File, include: Include = beside) -> list[Line]:
    """All the lines of a file and of those that it includes, in the order in which they are assembled."""
    lines: list[Line] = []
    size = count = 0

    def expand(file: File, parents: tuple[str, ...]) -> None:
        nonlocal size, count
        size += len(file.text)
        if size > LARGEST_TEXT or count > MOST_INCLUDES:
            raise ExegesisError(
                f"{(*parents, file.name)[0]} has over {LARGEST_TEXT >> 20} MiB of text, "
                f"or over {MOST_INCLUDES:,} includes"
            )
        count += 1
        chain = (*parents, file.name)
        for line, name in _scan(file):
            lines.append(line)
            if name is None:
                continue
            try:
                included = include(file.name, name)
            except ExegesisError as error:
                raise line.error(str(error)) from None
            if os.path.normpath(included.name) in map(os.path.normpath, chain):
                raise line.error(f"include cycle: {' -> '.join((*chain, included.name))}")
            if len(chain) == _DEEPEST_INCLUDE:
                raise line.error(f"includes are nested more than {_DEEPEST_INCLUDE} deep")
            expand(included, chain)

    expand(file, ())
    return lines


def _scan(file: File) -> Iterator[tuple[Line, str | None]]:
    """Each line, with the name that it includes. A line is cut in two at an include."""
    text = re.sub(r"\r\n?", "\n", file.text)
    # Web pages and word processors put in spaces that the assembler does not know.
    text = re.sub(r"[^\S\n\t]", " ", text)
    written = text.split("\n")
    comments: dict[int, list[str]] = {}
    includes: dict[int, list[tuple[int, str]]] = {}
    row = position = 0

    def blank(token: re.Match[str]) -> str:
        nonlocal row, position
        if token.lastgroup is None:
            return token[0]
        row += text.count("\n", position, token.start())
        position = token.start()
        column = position - text.rfind("\n", 0, position) - 1
        line = Line(file.name, row + 1, written[row])
        if token["closed"] == "":
            raise line.error("this comment is never closed", column)
        if not token["directive"]:
            for below, part in enumerate((token["comment"] or token["block"] or "").split("\n")):
                comments.setdefault(row + below, []).append(part.strip(" \t*"))
        elif token["directive"].lower() == ".incbin":
            raise line.error(".incbin is not supported; write the bytes with .byte", column)
        else:
            includes.setdefault(row, []).append((column, token["name"]))
        return re.sub(".", " ", token[0])

    for index, code in enumerate(_TOKEN.sub(blank, text).split("\n")):
        line = Line(file.name, index + 1, written[index])
        start = 0
        for column, name in includes.get(index, ()):
            yield line._replace(code=code[start:column].rjust(column)), name
            start = column
        if code.strip() or index in comments:
            yield (
                line._replace(code=code[start:].rjust(len(code)), comments=tuple(comments.get(index, ()))),
                None,
            )

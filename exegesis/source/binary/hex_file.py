"""Reads blocks of machine code in hexadecimal, one a line, as the BHive data set has them."""

import re
from collections.abc import Iterator
from functools import partial

from exegesis.errors import ExegesisError
from exegesis.results.reader import FileName, display_name, open_text
from exegesis.source.binary.block import Block

LONGEST_LINE = 1 << 20
_END_OF_COLUMN = re.compile(r"[,;\t#]|\s\d*\.\d")
_DECORATION = re.compile(r"\b0x|\\x|[\"']")


def read_hex_blocks(path: FileName) -> Iterator[Block]:
    """Yield a block for each line, as the file is read. '-' is standard input.

    Columns after the first, blank lines and '#' comments are ignored. A line that is not hexadecimal,
    such as a heading, gives a block with no code, so that one bad line does not end a long run.
    """
    name = display_name(path)
    with open_text(path) as stream:
        for number, line in enumerate(iter(partial(stream.readline, LONGEST_LINE + 1), ""), 1):
            if len(line) > LONGEST_LINE:
                raise ExegesisError(f"{name}:{number}: a line may have at most {LONGEST_LINE:,} characters")
            if not line.partition("#")[0].strip(",;\"' \t\n"):
                continue
            code = _code_in(line)
            source = f"{name}:{number}"
            yield Block(code, code.hex() or source, source)


def _code_in(line: str) -> bytes:
    column = _END_OF_COLUMN.split(line.strip().lower(), maxsplit=1)[0]
    words = _DECORATION.sub("", column).split()
    # In '4801c0 10', the 10 may as well be a figure as a byte.
    if len(words) > 1 and words[-1].isdecimal() and len(words[0]) > 2:
        return b""
    try:
        return bytes.fromhex(" ".join(words))
    except ValueError:
        return b""

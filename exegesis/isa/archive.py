"""The file that holds the opcode table: named sections of text, each compressed on its own.

The first line is a JSON object that gives each section's offset and size in the rest of the file.
A zip file would do the same, but importing zipfile costs more than the whole budget for a look-up.
"""

import json
import zlib
from collections.abc import Mapping
from functools import cache

PATH = __file__.removesuffix("archive.py") + "opcodes.bin"


@cache
def _contents() -> tuple[dict[str, list[int]], bytes]:
    with open(PATH, "rb") as file:  # noqa: PTH123 (pathlib is slow to import)
        return json.loads(file.readline()), file.read()


def section_names() -> list[str]:
    return list(_contents()[0])


def read_section(name: str) -> str:
    directory, body = _contents()
    offset, size = directory[name]
    return zlib.decompress(body[offset : offset + size]).decode()


@cache
def read_word_lists(name: str) -> Mapping[str, str]:
    """Return a section that maps keys to words. They stay joined by spaces, as a run needs few of them."""
    lists: dict[str, str] = json.loads(read_section(name))
    return lists


def pack(sections: Mapping[str, str]) -> bytes:
    """Return the file that holds `sections`."""
    directory = {}
    body = bytearray()
    for name, text in sections.items():
        compressed = zlib.compress(text.encode(), level=9)
        directory[name] = (len(body), len(compressed))
        body += compressed
    return json.dumps(directory).encode() + b"\n" + body

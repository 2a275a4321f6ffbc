"""Spells C++ symbols as the source does, with the demangler of the system's own C++ library."""

import contextlib
import ctypes
from functools import cache


def demangle(name: str) -> str:
    """The name unchanged if it is not C++, or if the system has no C++ library."""
    if not name.startswith("_Z") or (library := _library()) is None:
        return name
    text = library["__cxa_demangle"]
    text.restype = ctypes.c_void_p
    if not (address := text(name.encode(), None, None, None)):
        return name
    spelt = ctypes.string_at(address).decode(errors="replace")
    library.free(ctypes.c_void_p(address))
    return spelt


def without_signature(spelt: str) -> str:
    """'ns::sum<int>' for 'int ns::sum<int>(int*) const'."""
    depth = start = 0
    for at, character in enumerate(spelt):
        is_operator = "operator" in spelt[start:at]
        if character == "(" and not depth and not spelt.startswith(("(anonymous", "()("), at):
            return spelt[start:at]
        if not is_operator:
            depth += (character in "<(") - (character in ">)")
            start = at + 1 if character == " " and not depth else start
    return spelt


@cache
def _library() -> ctypes.CDLL | None:
    for name in ("libstdc++.so.6", "libc++abi.dylib"):
        with contextlib.suppress(OSError):
            return ctypes.CDLL(name)
    return None

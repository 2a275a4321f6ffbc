"""Measures the latency, throughput, uops and ports of x86-64 instructions.

This is the Python API, which docs/python-api.md describes. It never prints or exits: bad input raises
ExegesisError, and a benchmark that fails gives a Record with an `error`.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from exegesis.api import find_opcodes as find_opcodes
    from exegesis.api import measure_opcodes as measure_opcodes
    from exegesis.errors import ExegesisError as ExegesisError
    from exegesis.isa.opcode import Opcode as Opcode
    from exegesis.measure.runner import stop_workers as stop_workers
    from exegesis.results.reader import read_records as read_records
    from exegesis.results.record import Measurement as Measurement
    from exegesis.results.record import Record as Record

# Every command runs this file, so a name is imported only when it is first used.
_EXPORTS = {
    "api": "find_opcodes measure_opcodes",
    "errors": "ExegesisError",
    "isa.opcode": "Opcode",
    "measure.runner": "stop_workers",
    "results.reader": "read_records",
    "results.record": "Measurement Record",
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names.split()}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:
    __all__ = sorted(_MODULES)

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__

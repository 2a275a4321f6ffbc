"""`-dump-object-to-disk`: a benchmark as an ELF object, for objdump and debuggers."""

import shlex
import tempfile
from pathlib import Path

import click

from exegesis.run.host import require_measurable

# The name that llvm-exegesis gives it.
_SYMBOL = "foo"


def dump_object(function: bytes, path: str) -> None:
    """Write to `path`, or to a temporary file where the flag stood alone."""
    data = _object_file(function)
    if path in ("", "true", "1"):
        with tempfile.NamedTemporaryFile(prefix="snippet-", suffix=".o", delete=False) as temporary:
            path = temporary.name
    Path(path).write_bytes(data)
    click.echo(f"Check generated assembly with: objdump -d {shlex.quote(path)}", err=True)


def _object_file(function: bytes) -> bytes:
    require_measurable()
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    binding.initialize_native_asmparser()
    lines = [".text", f".globl {_SYMBOL}", f".type {_SYMBOL}, @function", f"{_SYMBOL}:"]
    lines += [f".byte {','.join(map(str, function))}", f".size {_SYMBOL}, {len(function)}"]
    module = binding.parse_assembly("".join(f'module asm "{line}"\n' for line in lines))
    return bytes(binding.Target.from_default_triple().create_target_machine().emit_object(module))

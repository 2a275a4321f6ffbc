"""Imports point one way, even those inside functions."""

import ast
from pathlib import Path

import pytest

import exegesis

PACKAGE = Path(exegesis.__file__).parent
# From the bottom up. Each imports only from those before it.
LAYERS = [
    *("version", "errors", "wording", "cache", "isa", "snippet", "timing", "generate", "results", "analysis"),
    *("run", "source", "report", "ports", "measure", "api", "__init__", "cli", "__main__"),
]


def imports(layer):
    for path in [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                is_top = node.module == "exegesis"
                yield from (f"exegesis.{alias.name}" if is_top else node.module for alias in node.names)


def layers_used_by(layer):
    own = {name for name in imports(layer) if name.partition(".")[0] == "exegesis"}
    used = {[*name.split("."), "__init__"][1] for name in own}
    return {name if name in LAYERS else "__init__" for name in used}


def test_every_part_has_a_layer():
    parts = {path.relative_to(PACKAGE).parts[0].removesuffix(".py") for path in PACKAGE.rglob("*.py")}
    assert parts == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_point_down(layer):
    assert layers_used_by(layer) <= {*LAYERS[: LAYERS.index(layer) + 1]}


@pytest.mark.parametrize("layer", ["results", "analysis", "report"])
def test_what_works_from_files_never_imports_what_runs_code(layer):
    assert "run" not in layers_used_by(layer)

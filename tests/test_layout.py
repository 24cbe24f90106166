"""The layers, and what importing each one costs."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MAY_IMPORT = {
    "schemas": set(),
    "steps": {"schemas"},
    "workflows": {"schemas"},
    "agentscript": {"schemas"},
    "worker": {"schemas", "steps", "workflows", "agentscript"},
    "app": {"schemas", "steps", "workflows", "agentscript", "worker"},
    "testing": {"schemas", "steps"},
}


def imports_of(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_a_layer_imports_only_those_below_it(layer):
    files = [ROOT / "worker.py"] if layer == "worker" else list((ROOT / layer).rglob("*.py"))
    assert files
    upward = [
        f"{file.relative_to(ROOT)} imports {name}"
        for file in files
        for name in imports_of(file)
        if name.startswith("turnstep.") and name.split(".")[1] not in {layer, *MAY_IMPORT[layer]}
    ]
    assert not upward


def test_nothing_private_is_imported_from_another_package():
    files = [ROOT / "worker.py", *(file for layer in MAY_IMPORT for file in (ROOT / layer).rglob("*.py"))]
    assert not [name for file in files for name in imports_of(file) if "._" in name]


def test_the_turn_knows_neither_temporal_nor_openai():
    names = {name for file in (ROOT / "workflows/turn").glob("*.py") for name in imports_of(file)}
    ours = {".".join(name.split(".")[:3]) for name in names if name.startswith("turnstep.workflows.")}
    assert ours == {"turnstep.workflows.turn"}
    assert not [name for name in names if name.startswith(("temporalio", "openai"))]


@pytest.mark.parametrize(
    ("module", "unwanted"),
    [
        ("turnstep.workflows", ["openai", "httpx", "httpx2", "requests", "urllib3", "aiohttp", "http.client"]),
        ("turnstep.app.cli", ["openai", "temporalio"]),
    ],
)
def test_an_import_loads_nothing_that_it_should_not(module, unwanted):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert module in loaded
    assert not set(loaded) & set(unwanted)

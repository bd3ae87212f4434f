"""Each package imports only from those below it. docs/development.md has the table."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
FIRMWARE, HOST = ROOT / "firmware/viperlite", ROOT / "host_tools/viperlite_tools"

# A layer's own modules, and the layers that it may import. Every layer may import `errors`.
LAYERS = {
    "graph": ("graph errors", ""),
    "codegen": ("codegen", "kernels"),
    "schedule": ("schedule", "graph table language tuning"),
    "ops": ("ops", "graph kernels table schedule"),
    "front_ends": ("front_ends", "graph ops"),
    "importers": ("importers tflite_schema tflite_writer", "graph front_ends"),
    "passes": ("passes", "graph ops"),
    "planning": ("planning", "graph schedule ops passes"),
    "compiler": (
        "compiler custom_ops",
        "graph kernels table codegen schedule ops front_ends importers passes planning",
    ),
    "oracle": ("oracle", "graph ops importers"),
    "quantizer": ("quantizer", "graph ops importers passes oracle"),
    "data": ("data", "graph"),
    "device": ("device", "graph compiler table frame"),
    "api": ("api", "*"),
    "commands": ("cli testing operator_table __main__ __init__", "*"),
}
LAYER_OF = {name: layer for layer, (names, _) in LAYERS.items() for name in names.split()}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def may_import(layer, name):
    package, module, *rest = [*name.split("."), ""]
    allowed = LAYERS[layer][1].split()
    if package == "viperlite":
        return "*" in allowed or module in allowed or (module == "kernels" and rest[0] in allowed)
    if package != "viperlite_tools" or module == "errors":
        return True
    if "*" in allowed:
        allowed = list(LAYERS)[: list(LAYERS).index(layer)]
    return LAYER_OF[module] in (layer, *allowed)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_host_package_imports_only_what_its_row_allows(layer):
    files = [
        p for p in HOST.rglob("*.py") if LAYER_OF[Path(p.relative_to(HOST).parts[0]).stem] == layer
    ]
    assert files
    assert [
        (p.name, name) for p in files for name in imported(p) if not may_import(layer, name)
    ] == []


def test_the_references_share_no_code_with_the_lowerings():
    names = {name for path in HOST.glob("ops/reference/*.py") for name in imported(path)}
    ours = {name for name in names if name.startswith("viperlite") and ".reference" not in name}
    allowed = ("graph.Graph", "graph.Operator", "graph.Tensor", "errors.DataError")
    assert ours == {f"viperlite_tools.{name}" for name in allowed}


def test_the_firmware_imports_nothing_of_the_host():
    names = {name for path in FIRMWARE.rglob("*.py") for name in imported(path)}
    assert "viperlite.kernels.language.viper" in names
    assert [name for name in names if name.startswith("viperlite_tools")] == []


def test_no_test_imports_from_another():
    names = {name for path in ROOT.glob("tests_*/**/*.py") for name in imported(path)}
    ours = [name for name in names if name.startswith("tests_")]
    assert ours
    assert [name for name in ours if name.split(".")[1] != "helpers"] == []

"""Each package imports only from those below it. docs/development.md has the table."""

import ast
from pathlib import Path

import pytest

from viperlite_tools.kinds import KINDS

ROOT = Path(__file__).parents[1]
FIRMWARE, HOST = ROOT / "firmware/viperlite", ROOT / "host_tools/viperlite_tools"

# A layer's own modules, and the layers that it may import. Every layer may import `errors`,
# and "*" is all those before it.
LAYERS = {
    "graph": ("graph errors", ""),
    "kinds": ("kinds", "graph"),
    "model": ("model", "graph kinds"),
    "passes": ("passes", "graph kinds"),
    "codegen": ("codegen", "kernels"),
    "table": ("table", "graph codegen format language"),
    "lower": ("lower", "graph kinds codegen table kernels format"),
    "front_ends": ("front_ends", "graph kinds model passes table lower kernels"),
    "importers": ("importers tflite_schema tflite_writer", "graph kinds model passes front_ends"),
    "catalogue": ("catalogue", "graph kinds lower front_ends"),
    "plan": ("plan", "graph kinds codegen table lower catalogue format"),
    "compiler": ("compiler custom_ops", "*"),
    "oracle": ("oracle", "graph kinds model importers catalogue"),
    "quantizer": ("quantizer", "graph kinds model passes importers catalogue oracle"),
    "data": ("data", "graph kinds model"),
    "device": ("device", "graph table plan compiler format frame"),
    "api": ("api", "*"),
    "commands": ("cli testing doc_tables __main__ __init__", "*"),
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
        module = "format" if module == "table" else module  # the firmware's, not the host's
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
    names = {name for path in HOST.glob("oracle/reference/**/*.py") for name in imported(path)}
    ours = {name for name in names if name.startswith("viperlite") and ".reference" not in name}
    allowed = [
        "graph.Graph",
        "graph.Operator",
        "graph.Reference",
        "graph.Tensor",
        "errors.DataError",
    ]
    assert ours == {f"viperlite_tools.{name}" for name in allowed}


def test_no_list_of_operators_stands_outside_their_records():
    """Such lists drift apart. Ask `kinds` for a trait instead."""
    lists = [
        f"{path.relative_to(HOST)}:{node.lineno}"
        for path in HOST.rglob("*.py")
        if path.parent.name != "kinds"
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.Tuple | ast.List | ast.Set)
        and sum(isinstance(x, ast.Constant) and x.value in KINDS for x in node.elts) > 2
    ]
    assert lists == []


def test_the_firmware_imports_nothing_of_the_host():
    names = {name for path in FIRMWARE.rglob("*.py") for name in imported(path)}
    assert "viperlite.kernels.language.viper" in names
    assert [name for name in names if name.startswith("viperlite_tools")] == []


def test_no_test_imports_from_another():
    names = {name for path in ROOT.glob("tests_*/**/*.py") for name in imported(path)}
    ours = [name for name in names if name.startswith("tests_")]
    assert ours
    assert [name for name in ours if name.split(".")[1] != "helpers"] == []

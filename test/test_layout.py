"""Imports point up the list of docs/architecture.md, never down."""

import ast
import functools
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "pixtrack_ros"
LAYERS = [
    "settings",
    "tracking",
    "vision",
    "inspection",
    "station",
    "motion",
    "sim",
    "offline",
    "ros",
    "cli",
]
STEPS = ["kernels", "image", "locate", "fit", "verify", "detect"]


@functools.cache
def parse_import_nodes(file):
    nodes = ast.walk(ast.parse(file.read_text()))
    return [node for node in nodes if isinstance(node, (ast.Import, ast.ImportFrom))]


def list_imports(directory):
    for file in (PACKAGE / directory).rglob("*.py"):
        for node in parse_import_nodes(file):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            else:
                assert not node.level
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_directory_is_a_layer():
    assert {file.parent.name for file in PACKAGE.glob("*/__init__.py")} == set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_none_below_it(layer):
    below = tuple(f"pixtrack_ros.{name}." for name in LAYERS[LAYERS.index(layer) + 1 :])
    assert not [name for name in list_imports(layer) if name.startswith(below)]


@pytest.mark.parametrize("step", STEPS)
def test_a_step_imports_no_later_one(step):
    later = tuple(f"pixtrack_ros.tracking.{name}." for name in STEPS[STEPS.index(step) + 1 :])
    assert not [name for name in list_imports(f"tracking/{step}") if name.startswith(later)]


@pytest.mark.parametrize("layer", [name for name in LAYERS if name != "ros"])
def test_only_the_nodes_import_ros(layer):
    packages = {name.partition(".")[0] for name in list_imports(layer)}
    assert not [
        name
        for name in packages
        if name in ("rclpy", "cv_bridge") or name.endswith(("_msgs", "_srvs"))
    ]

"""Saving target files: backups, archives, and saves that fail or run concurrently."""

import math
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from target_file_helpers import (
    EXAMPLES,
    PIXELS,
    TARGET,
    assert_equals_target,
    describe_examples,
)

from pixtrack_ros.errors import FileFormatError
from pixtrack_ros.vision.target_file import list_targets, load_target, save_target


def test_more_examples_are_a_revision_of_the_same_target(tmp_path):
    for sample_count, negative_count in (0, 0), (1, 0), (1, 1), (2, 1), (3, 3):
        examples = {"samples": EXAMPLES[:sample_count], "negatives": EXAMPLES[:negative_count]}
        assert save_target(tmp_path / "t", replace(TARGET, **examples)) is None
    assert sorted(file.name for file in tmp_path.iterdir()) == ["t", "t.bak"]


@pytest.mark.parametrize(
    "examples",
    [
        {},
        {"samples": EXAMPLES[:1]},
        {"samples": EXAMPLES[1:]},
        {"negatives": EXAMPLES[:2]},
        {"samples": (EXAMPLES[0], EXAMPLES[1]._replace(gain=2.0))},
    ],
)
def test_a_save_that_drops_an_example_archives_the_file(tmp_path, examples):
    save_target(path := tmp_path / "t", replace(TARGET, samples=EXAMPLES[:2]))
    archived_path = save_target(path, replace(TARGET, **examples))
    for index in 0, 1, 2:  # Archiving the same pixels again must not overwrite that file.
        save_target(path, make_target(index))
    assert describe_examples(load_target(archived_path)[0].samples) == describe_examples(
        EXAMPLES[:2]
    )


def test_examples_that_exist_only_in_the_backup_survive(tmp_path):
    save_target(tmp_path / "t.bak", replace(TARGET, negatives=EXAMPLES))
    for _ in range(2):
        save_target(tmp_path / "t", TARGET)
    (archived_path,) = (tmp_path / "t.replaced").iterdir()
    assert len(load_target(archived_path)[0].negatives) == 3


def test_the_previous_file_is_kept(tmp_path):
    save_target(tmp_path / "t", TARGET, {"x": 1})
    save_target(tmp_path / "t", TARGET, None)
    assert load_target(tmp_path / "t.bak")[1] == {"x": 1}
    assert load_target(tmp_path / "t")[1] is None


def test_a_failed_save_leaves_the_file_as_it_was(tmp_path):
    save_target(tmp_path / "t", TARGET, {"x": 1})
    with pytest.raises(FileFormatError, match="not finite"):
        save_target(tmp_path / "t", TARGET, {"x": math.nan})
    (tmp_path / "t.bak").mkdir()
    with pytest.raises(OSError):
        save_target(tmp_path / "t", TARGET, {"x": 2})
    assert load_target(tmp_path / "t")[1] == {"x": 1}
    assert sorted(file.name for file in tmp_path.iterdir()) == ["t", "t.bak"]


def test_a_damaged_file_does_not_replace_the_backup(tmp_path):
    for x in (1, 2):
        save_target(tmp_path / "t", TARGET, {"x": x})
    (tmp_path / "t").write_bytes(b"damaged")
    save_target(tmp_path / "t", TARGET, {"x": 3})
    assert load_target(tmp_path / "t.bak")[1] == {"x": 1}
    assert (tmp_path / "t.damaged").read_bytes() == b"damaged"


def make_target(index):
    return replace(TARGET, pixels=PIXELS + np.uint16(index))


def read_goals(directory):
    """For each index of `make_target`, the goal's x in each intact file below `directory`."""
    goals = {}
    for path in filter(Path.is_file, directory.rglob("*")):
        if path.read_bytes() != b"damaged":
            target, goal = load_target(path)
            index = int(target.pixels[0, 0, 0] - PIXELS[0, 0, 0])
            goals.setdefault(index, []).append(goal["x"])
    return goals


@pytest.mark.parametrize("name", ["part.npz", "part"])
def test_a_replaced_target_is_archived_and_not_listed(tmp_path, name):
    path = tmp_path / name
    assert save_target(path, TARGET, {"x": 1}) is None
    assert save_target(path, replace(TARGET, search_region=(0, 0, 40, 40)), {"x": 2}) is None
    archived_path = save_target(path, make_target(1), {"x": 3})
    for x in range(5):
        assert save_target(path, make_target(1), {"x": x}) is None
    loaded, goal = load_target(archived_path)
    assert_equals_target(loaded)
    assert (goal, loaded.search_region) == ({"x": 2}, (0, 0, 40, 40))
    assert list((tmp_path / f"{name}.replaced").iterdir()) == [archived_path]
    assert list_targets(str(path)) == [name]


@pytest.mark.parametrize("change", [{"mask": np.ones((24, 24), np.uint8)}, {"box": (9, 20, 9, 9)}])
def test_another_mask_or_box_is_another_target(tmp_path, change):
    save_target(tmp_path / "t", TARGET)
    assert_equals_target(load_target(save_target(tmp_path / "t", replace(TARGET, **change)))[0])


@pytest.mark.parametrize("suffix", [".bak", ".damaged"])
def test_a_target_that_exists_only_as_a_backup_survives(tmp_path, suffix):
    save_target(tmp_path / f"t{suffix}", make_target(0), {"x": 0})
    save_target(tmp_path / "t", make_target(1), {"x": 1})
    if suffix == ".damaged":
        (tmp_path / "t").write_bytes(b"damaged")
    save_target(tmp_path / "t", make_target(1), {"x": 2})
    assert read_goals(tmp_path)[0] == [0]


@settings(max_examples=15)
@given(indices=st.lists(st.integers(0, 3), min_size=1, max_size=12))
def test_any_sequence_of_saves_keeps_each_targets_last_goal(tmp_path_factory, indices):
    directory = tmp_path_factory.mktemp("saves")
    for x, index in enumerate(indices):
        save_target(directory / "t.npz", make_target(index), {"x": x})
    goals = read_goals(directory)
    assert {index: max(goals[index]) for index in goals} == {
        index: x for x, index in enumerate(indices)
    }
    assert sum(map(len, goals.values())) <= len(goals) + 2


def test_concurrent_processes_all_save_and_lose_no_target(tmp_path):
    script = """if True:
        import dataclasses, sys
        from pixtrack_ros.vision.target_file import load_target, save_target
        target, _ = load_target(sys.argv[1])
        print(flush=True)
        for index in map(int, sys.stdin.read().split()):
            changed = dataclasses.replace(target, pixels=target.pixels + index)
            save_target(sys.argv[2], changed, {"x": index})
    """
    save_target(source := tmp_path / "source", TARGET)
    (directory := tmp_path / "products").mkdir()
    command = [sys.executable, "-c", script, source, directory / "t.npz"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    options = {"env": environment, "stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen(command, **options) as first,
        subprocess.Popen(command, **options) as last,
    ):
        for process in (first, last):
            process.stdout.readline()  # Both have finished importing before either saves.
        for start, process in enumerate((first, last)):
            process.stdin.write(" ".join(map(str, range(start, 30, 2))).encode())
            process.stdin.close()
    assert (first.returncode, last.returncode) == (0, 0)
    assert sorted(read_goals(directory)) == list(range(30))


def test_a_save_removes_the_temporary_file_of_a_killed_save(tmp_path):
    save_target(tmp_path / "t", TARGET, {"x": 1})
    script = (
        "import os, sys; from pixtrack_ros.vision.target_file import *;"
        "os.fsync = lambda _: os._exit(9); save_target(sys.argv[1], *load_target(sys.argv[1]))"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.call([sys.executable, "-c", script, tmp_path / "t"], env=environment) == 9
    assert len(list(tmp_path.iterdir())) == 2
    save_target(tmp_path / "t", TARGET, {"x": 2})
    assert sorted(file.name for file in tmp_path.iterdir()) == ["t", "t.bak"]

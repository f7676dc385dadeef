"""What a target file holds, in the current format and in each old version."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from target_file_helpers import (
    EXAMPLES,
    TARGET,
    VALID_WARP,
    assert_equals_target,
    describe_examples,
    modify_file,
)

from pixtrack_ros import Tracker
from pixtrack_ros.errors import FileFormatError, TargetError
from pixtrack_ros.vision.target_file import load_target, save_target

VERSION_1_FILE = Path(__file__).with_name("wheel_version_1.npz")


@pytest.mark.parametrize("name", ["part.npz", "no suffix", "零件.yaml"])
def test_a_target_and_its_goal_round_trip_under_any_name(tmp_path, name):
    save_target(tmp_path / name, TARGET, {"x": np.float32(1.5)})
    loaded, goal = load_target(tmp_path / name)
    assert_equals_target(loaded)
    assert goal == {"x": 1.5}
    assert [file.name for file in tmp_path.iterdir()] == [name]


def test_examples_round_trip_exactly(tmp_path):
    save_target(tmp_path / "t", replace(TARGET, samples=EXAMPLES[:2], negatives=EXAMPLES[::-1]))
    loaded, _ = load_target(tmp_path / "t")
    assert_equals_target(loaded)
    assert describe_examples(loaded.samples) == describe_examples(EXAMPLES[:2])
    assert describe_examples(loaded.negatives) == describe_examples(EXAMPLES[::-1])


@pytest.mark.parametrize(("kind", "max_count"), [("samples", 64), ("negatives", 256)])
def test_too_many_examples_are_neither_saved_nor_loaded(tmp_path, kind, max_count):
    path, message = tmp_path / "t.npz", f"at most {max_count} {kind}, not {max_count + 1}"
    save_target(path, replace(TARGET, **{kind: EXAMPLES[:1] * max_count}))
    with pytest.raises(TargetError, match=message):
        save_target(path, replace(TARGET, **{kind: EXAMPLES[:1] * (max_count + 1)}))
    assert len(getattr(load_target(path)[0], kind)) == max_count
    entries = [{"warp": VALID_WARP, "gain": 1}] * (max_count + 1)
    modify_file(path, {kind: entries}, {f"{kind}_{max_count}": EXAMPLES[0].pixels})
    with pytest.raises(FileFormatError, match=message):
        load_target(path)


def test_a_version_1_file_still_finds_its_part():
    target, goal = load_target(VERSION_1_FILE)
    assert goal == {"center_x": 159.5, "center_y": 119.5, "scale": 1.0, "angle": 0.0}
    tracker = Tracker()
    tracker.resume(target)
    assert (target.box, target.origin, target.image_size) == ((60, 60, 80, 80), (0, 0), (320, 240))
    assert target.mask is None
    moved = np.pad(target.pixels, ((20, 240), (90, 320), (0, 0)), "edge")[:240, :320]
    estimate = [tracker.update(moved) for _ in range(10)][-1]
    assert estimate.state == "tracking"
    assert math.dist(estimate.center, (99.5 + 90, 99.5 + 20)) < 0.1


def test_a_version_1_file_loses_nothing_when_saved_again(tmp_path):
    (tmp_path / "t").write_bytes(VERSION_1_FILE.read_bytes())
    target, goal = load_target(tmp_path / "t")
    assert save_target(tmp_path / "t", target, goal) is None  # It is still the same target.
    assert load_target(tmp_path / "t")[1] == goal
    with np.load(VERSION_1_FILE) as old, np.load(tmp_path / "t") as new:
        assert old.files == new.files
        assert np.array_equal(old["pixels"], new["pixels"])


def test_a_version_1_file_with_a_part_array_keeps_its_target_and_goal(tmp_path):
    (path := tmp_path / "t.npz").write_bytes(VERSION_1_FILE.read_bytes())
    modify_file(path, {}, {"part": np.ones((3, 4), np.float32)})
    (loaded, goal), (expected, expected_goal) = load_target(path), load_target(VERSION_1_FILE)
    assert np.array_equal(loaded.pixels, expected.pixels)
    assert (loaded.box, loaded.mask, goal) == (expected.box, None, expected_goal)


def test_a_version_2_file_with_a_part_array_keeps_its_mask_goal_and_region(tmp_path):
    mask, region, path = np.eye(24, dtype=np.uint8), (0, 0, 40, 40), tmp_path / "t.npz"
    save_target(path, replace(TARGET, mask=mask, search_region=region), {"x": 1})
    modify_file(
        path, {"version": 2, "arrays": ["mask", "part"]}, {"part": np.ones((3, 4), np.float32)}
    )
    loaded, goal = load_target(path)
    assert np.array_equal(loaded.mask, mask) and (goal, loaded.search_region) == ({"x": 1}, region)
    assert_equals_target(replace(loaded, mask=None))


def test_a_version_2_file_still_finds_its_part_with_its_mask():
    target, goal = load_target(VERSION_1_FILE.with_name("masked_version_2.npz"))
    assert (target.box, goal, target.mask.sum()) == ((12, 12, 40, 40), None, 64 * 40)
    tracker = Tracker()
    tracker.resume(target)
    (match,) = tracker.find(np.pad(target.pixels, ((20, 0), (30, 0)), "edge"))
    assert math.dist(match.center, (31.5 + 30, 31.5 + 20)) < 0.05


def test_a_version_2_file_loses_nothing_when_saved_with_an_example(tmp_path):
    (path := tmp_path / "t").write_bytes(
        VERSION_1_FILE.with_name("masked_version_2.npz").read_bytes()
    )
    old, _ = load_target(path)
    assert old.samples == old.negatives == ()
    assert save_target(path, replace(old, samples=EXAMPLES[:1])) is None
    new, _ = load_target(path)
    assert np.array_equal(old.pixels, new.pixels) and np.array_equal(old.mask, new.mask)
    assert (new.box, new.origin, new.image_size) == (old.box, old.origin, old.image_size)


def test_a_version_3_file_still_accepts_its_sample_and_rejects_its_negative():
    target, _ = load_target(VERSION_1_FILE.with_name("examples_version_3.npz"))
    (sample,), (negative,), tracker = target.samples, target.negatives, Tracker()
    tracker.resume(target)
    (match,) = tracker.find(np.pad(sample.pixels, 20, "edge"))
    assert math.dist(match.center, (sample.warp.x + 20, sample.warp.y + 20)) < 0.2
    (near_miss,) = tracker.find(np.pad(negative.pixels, 20, "edge"), with_rejected=True)
    assert "add_negative" in near_miss.reason


def test_a_version_4_file_keeps_its_normal_and_the_lean_of_its_goal(tmp_path):
    target, goal = load_target(VERSION_1_FILE.with_name("leaning_version_4.npz"))
    assert target.plane_normal == (0.01, -0.02, 0.001)
    assert (goal["lean_x"], goal["lean_y"]) == (0.05, -0.03)
    save_target(tmp_path / "t", target, goal)
    saved, saved_goal = load_target(tmp_path / "t")
    assert (saved.plane_normal, saved_goal) == (target.plane_normal, goal)


def test_a_version_5_file_keeps_its_drawing_and_scale(tmp_path):
    target, _ = load_target(VERSION_1_FILE.with_name("drawing_version_5.npz"))
    save_target(tmp_path / "t", target)
    for loaded in target, load_target(tmp_path / "t")[0]:
        outline, hole = loaded.drawing.contours
        assert (loaded.meters_per_pixel, outline[2], len(hole)) == (1e-3, 0.03 + 0.02j, 3)
        assert loaded.drawing.compute_box() == (16, 20, 31, 21)
        assert loaded.drawing.plane_normal == 0.01j
    assert save_target(tmp_path / "t", replace(target, drawing=None)) is not None

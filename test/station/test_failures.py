"""Which measurements are failures, and how their records are bounded."""

import os
import shutil
import threading
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pixtrack_ros.errors import FileFormatError
from pixtrack_ros.station.failures.monitor import FailureMonitor
from pixtrack_ros.station.failures.record import (
    FailureKind,
    Record,
    format_current_time,
    load_image,
    load_record,
)
from pixtrack_ros.station.failures.recorder import Failure, FailureRecorder, RecordedImage
from pixtrack_ros.station.settings import FailureSettings
from pixtrack_ros.station.station import Measurement
from pixtrack_ros.tracking.estimate import Estimate, State, Support
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.tracking.image.warp import Warp
from pixtrack_ros.tracking.reject_reason import RejectReason
from pixtrack_ros.tracking.timeline import TimeStep
from pixtrack_ros.vision.camera import Camera

OUTCOMES = {
    "T": (State.TRACKING, None, None),
    "c": (State.COASTING, RejectReason.NOT_IN_VIEW, None),
    "s": (State.LOST, RejectReason.SEARCHING, None),
    "-": (State.LOST, RejectReason.NOT_IN_VIEW, None),
    "R": (State.LOST, RejectReason.MIRRORED, Support(None, None, Warp(10, 10))),
    "Q": (State.LOST, RejectReason.MIRRORED, Support(None, None, Warp(12, 10))),
}
NOISE = np.random.default_rng(0).integers(0, 256, (100, 100), np.uint8)


def monitor_frames(symbols, is_triggered=False):
    """Return the kinds of the records, for frames that are 0.11 s apart."""
    monitor, kinds = FailureMonitor(), []
    for state, reason, support in map(OUTCOMES.get, symbols):
        estimate = replace(
            Estimate.make_unmeasured(state, ""), reject_reason=reason, support=support
        )
        kinds.append(
            monitor.add_measurement(
                Measurement(estimate, TimeStep(0.11, 0.11, False)), is_triggered
            )
        )
    return [kind.value for kind in kinds if kind], monitor.counts.values


@pytest.mark.parametrize(
    ("symbols", "expected_kinds"),
    [
        ("--------", []),
        ("TTccTTccTT", []),
        ("Tccss------", ["lost"]),
        ("Tcc-Tcc-TTcc--", ["lost"]),
        ("Tcc-TTTcc--", ["lost", "lost"]),
        ("--RRTTT", []),
        ("sRsRsRsRRRRR-R-RRRR", ["rejected"]),
        ("TccRRRR----RRRR", ["rejected", "rejected"]),
        ("R-R-R-R-R-R-", ["rejected"]),
    ],
)
def test_a_fault_that_lasts_or_flickers_is_one_failure(symbols, expected_kinds):
    kinds, counts = monitor_frames(symbols)
    assert kinds == expected_kinds and counts["failed"] == len(kinds)


def test_each_triggered_image_counts_but_only_a_new_piece_is_recorded():
    kinds, counts = monitor_frames("RRQTQ--", is_triggered=True)
    assert kinds == ["rejected"] * 3 + ["lost"]
    assert (
        counts["passed"],
        counts["failed.rejected.mirrored"],
        counts["failed.lost.not_in_view"],
    ) == (1, 4, 2)


def make_failure(pixels=NOISE, reason="", **options):
    record = Record(FailureKind.LOST, reason, "/cell/pixtrack", format_current_time(), **options)
    return Failure(record, [RecordedImage("image", Frame(pixels), 1.5)])


def save_failures(directory, failures, max_mb=1.0):
    recorder = FailureRecorder(FailureSettings(str(directory), max_mb), "/cell/pixtrack")
    for failure in failures:
        recorder.submit_failure(failure)
    recorder.close()
    return recorder


@settings(max_examples=20)
@given(st.lists(st.integers(1, 100), min_size=1, max_size=8))
def test_the_newest_records_stay_within_the_limit(tmp_path_factory, row_counts):
    directory = tmp_path_factory.mktemp("records")
    (directory / "notes").mkdir()
    failures = [make_failure(NOISE[:count], str(index)) for index, count in enumerate(row_counts)]
    for batch in failures[:3], failures[3:]:
        assert not save_failures(directory, batch, 0.06).problem
    indices = [int(load_record(path).reason) for path in sorted(directory.glob("2*"))]
    assert indices == list(range(len(failures)))[-len(indices) :] and len(indices) >= min(
        2, len(failures)
    )
    assert sum(path.stat().st_size for path in directory.rglob("*")) <= 60_000
    assert (directory / "notes").exists()


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
@pytest.mark.parametrize("shape", [(20, 30), (20, 30, 3)])
def test_a_record_keeps_its_pixels_and_camera(tmp_path, dtype, shape):
    pixels = (
        np.random.default_rng(0).uniform(0, 250 if dtype == np.uint8 else 6e4, shape).astype(dtype)
    )
    camera = Camera((30, 20), (1.0,) * 9, d=(0.1,))
    save_failures(tmp_path, [make_failure(pixels, camera=camera)])
    (path,) = tmp_path.iterdir()
    assert np.array_equal(load_image(path, "image").pixels, pixels)
    assert (load_record(path).camera, load_record(path).stamps) == (camera, {"image": 1.5})
    for content, cause in (
        ("{", "damaged"),
        ('{"version": 2}', "newer"),
        ('{"version": 1}', "damaged"),
    ):
        (path / "record.json").write_text(content)
        with pytest.raises(FileFormatError, match=cause):
            load_record(path)


def test_zero_megabytes_and_an_oversized_record_write_nothing(tmp_path):
    assert not save_failures(tmp_path / "off", [make_failure()], 0).problem
    assert "exceeds max_failure_mb" in save_failures(tmp_path, [make_failure()], 0.01).problem
    assert not os.listdir(tmp_path)


def test_a_nearly_full_disk_is_left_to_other_files(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)._replace(total=10**10, free=10**7)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert "the disk is full" in save_failures(tmp_path, [make_failure()]).problem
    assert not os.listdir(tmp_path)


def test_a_blocked_writer_never_blocks_the_caller(tmp_path):
    recorder, release = (
        FailureRecorder(FailureSettings(str(tmp_path)), "/pixtrack"),
        threading.Event(),
    )
    for _ in range(20):
        recorder.submit_failure(
            make_failure()._replace(draw_overlay=lambda: release.wait() and NOISE)
        )
    assert "faster than" in recorder.problem
    release.set()
    recorder.close()
    assert len(os.listdir(tmp_path)) in (8, 9) and not recorder.problem

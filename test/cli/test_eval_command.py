"""`pixtrack eval`, its label files and its scores."""

import json

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from offline_helpers import get_cli_error, get_scene_frames, make_image_directory, run_cli

from pixtrack_ros.errors import FileFormatError
from pixtrack_ros.offline.evaluation.scoreboard import Scoreboard, Scores
from pixtrack_ros.offline.evaluation.scoring import (
    compute_auc,
    compute_center_errors,
    compute_overlaps,
    compute_precision_curve,
    compute_success_curve,
    read_labels,
)
from pixtrack_ros.tracking.box import make_centered_box
from pixtrack_ros.tracking.settings import TrackerSettings

BOXES = st.tuples(*[st.floats(-100, 100)] * 2, *[st.floats(1, 100)] * 2)


def make_sequence(path, modify_labels=lambda labels: labels):
    make_image_directory(path / "img", frame_count=4)
    labels = np.array(
        [
            make_centered_box(*scene_frame.truth.center, 80, 80)
            for scene_frame in get_scene_frames()[:4]
        ]
    )
    np.savetxt(path / "groundtruth_rect.txt", modify_labels(labels), delimiter=",")
    return path


@pytest.mark.parametrize(
    "text",
    [
        "1,2,30,40\n5.5,6,70,80",
        "1\t2\t30\t40\r\n5.5\t6\t70\t80\r\n",
        " 1  2 30 40\n\n5.5, 6, 70, 80\n,,,\n",
        "\ufeff1;2;30;40\n5.5;6;70;8e1\n",
        "Sequence 2, left camera\nX,Y,W,H\n1,2,30,40\n5.5,6,70,80\n",
        "# x y w h\n1 2 30 40\n5.5 6 70 80\n",
        "frame;x;y;w;h;note\n0;1;2;30;40;ok\n1;5,5;6;70;80;ok\n",
        "width,height,x,y\n30,40,1,2\n70,80,5.5,6\n",
        '"w (px)","h (px)","x (px)","y (px)",note\n30,40,1,2,"a, b"\n70,80,5.5,6,\n',
    ],
)
def test_label_dialects_give_the_same_boxes(tmp_path, text):
    (tmp_path / "labels").write_bytes(text.encode())
    assert read_labels(tmp_path / "labels").tolist() == [[1, 2, 30, 40], [5.5, 6, 70, 80]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2,30\n1,2,30,40", "line 1"),
        ("1,2,3O,40\n1,2,30,40", "line 1"),
        ("#N/A,2,30,40\n1,2,30,40", "line 1"),
        ("1,2,30,40\nhidden", "line 2"),
        ("x1,y1,x2,y2\n1,2,30,40", "line 1"),
        ("x,y,w,h\n", "no boxes"),
        ("frame,x,y,w,h\n3,,2,30,40", "line 2"),
        ("1,5\t2\t30\t40", "line 1.*decimal commas"),
        ("x,y,w,h\n1,5,2,30,40", "line 2"),
        ("1,2,30,40\n".encode("utf-16").decode("latin-1"), "UTF-8"),
    ],
)
def test_invalid_labels_are_rejected(tmp_path, text, message):
    (tmp_path / "labels").write_bytes(text.encode("latin-1"))
    with pytest.raises(FileFormatError, match=message):
        read_labels(tmp_path / "labels")


def test_scores_of_known_boxes():
    boxes, labels = [(0, 0, 10, 10)] * 3, [(0, 0, 10, 10), (5, 0, 10, 10), (25, 35, 20, 20)]
    assert compute_overlaps(boxes, labels) == pytest.approx([1, 1 / 3, 0])
    assert compute_center_errors(boxes, labels) == pytest.approx([0, 5, 50])
    assert compute_auc([1, 1 / 3, 0]) == pytest.approx((20 + 7 + 0) / 63)


@given(BOXES, BOXES)
def test_overlap_is_symmetric_and_within_0_and_1(first, second):
    forward, reverse, identical = compute_overlaps([first, second, first], [second, first, first])
    assert 0 <= forward == reverse <= 1
    assert compute_auc([identical]) == pytest.approx(20 / 21)


def test_eval_averages_over_sequences_for_each_tracker(capfd, tmp_path):
    def remove_one_label(labels):
        labels[2] = np.nan
        return labels

    def shift_second_half(labels):
        labels[2:, 0] += 150
        return labels

    make_sequence(tmp_path / "good", remove_one_label)
    make_sequence(tmp_path / "half", shift_second_half)
    trackers = ["--algorithm", "sstm,saotpfw", "--preset", "default", "--preset", "tm"]
    outputs = ["--json", "--plots", tmp_path / "p.png"]
    scores = json.loads(run_cli(capfd, "eval", tmp_path, *trackers, *outputs, "--jobs", 1).out)
    assert scores["precision"] == 0.75 and scores["auc"] == pytest.approx(0.75 * 20 / 21)
    combinations = [(run["algorithm"], run["preset"]) for run in scores["runs"]]
    assert combinations == [("sstm", "default"), ("sstm", "tm"), ("saotpfw", "default")]
    assert cv2.imread(str(tmp_path / "p.png")).std() > 10


def test_table_has_a_row_for_each_sequence_and_the_mean():
    scores = Scores(compute_success_curve([1.0]), compute_precision_curve([0.0]))
    lines = Scoreboard({TrackerSettings(): {"good": scores}}).format_table().splitlines()
    assert [line.split() for line in lines[-2:]] == [
        ["good", "0.952", "1.000"],
        ["mean", "0.952", "1.000"],
    ]


def test_eval_reports_invalid_input(capfd, tmp_path):
    assert "groundtruth_rect.txt" in get_cli_error(capfd, "eval", tmp_path)
    make_sequence(tmp_path / "short", lambda labels: labels[:3])
    assert "has no preset 'cbwh'" in get_cli_error(
        capfd, "eval", tmp_path, "--preset", "default,cbwh"
    )
    assert "3 boxes" in get_cli_error(capfd, "eval", tmp_path / "short")

"""The console's product names, token file, wording and piece detection, without a running node."""

import errno
import os
import stat

import pytest

from pixtrack_ros.errors import RequestError
from pixtrack_ros.ros.console.pieces import PieceMonitor
from pixtrack_ros.ros.console.products import MAX_NAME_LENGTH, parse_product_name
from pixtrack_ros.ros.console.token_file import get_token_path, load_token
from pixtrack_ros.ros.console.wording import reword_message
from pixtrack_ros.station.observation import Observation, Pose2D


@pytest.mark.parametrize(
    "name",
    ["", " ", ".npz", "..", ".a", "~", "a/b", "/a", "a\\b", "a\nb", "a\0", "a\u202e", "\ud800"]
    + ["a" * (MAX_NAME_LENGTH + 1), None, ["a"]],
    ids=ascii,
)
def test_invalid_product_name_is_rejected(name):
    with pytest.raises(RequestError, match="a product's name must"):
        parse_product_name(name, ".npz")


@pytest.mark.parametrize(
    ("name", "expected"),
    [(" Träger 2 ", "Träger 2.npz"), ("a.npz", "a.npz"), ("a.yaml", "a.yaml.npz")],
)
def test_product_name_gets_the_current_suffix(name, expected):
    assert parse_product_name(name, ".npz") == expected


def test_token_is_kept_per_port_while_its_file_is_private(tmp_path, monkeypatch):
    monkeypatch.setenv("ROS_HOME", str(tmp_path))
    path = get_token_path(8642)
    tokens = [load_token(path), load_token(get_token_path(8643))]
    assert load_token(path) == tokens[0] and tmp_path in path.parents
    for invalidate in path.unlink, lambda: path.chmod(0o644), lambda: path.write_text("short"):
        invalidate()
        tokens.append(load_token(path))
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
    path.unlink()
    path.symlink_to(get_token_path(8643))
    tokens.append(load_token(path))
    assert len(set(tokens)) == 6 and load_token(get_token_path(8643)) == tokens[1]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("a has no goal: call its ~/set_goal first", "a has no goal: press Set the goal first"),
        ("align: stopped by ~/enable", "the last align job failed: stopped on request"),
        ("if it is good, call add_sample", "if it is good, press Add a sample"),
        ("saved ~/align.npz and ~/parts/a.npz", "saved ~/align.npz and ~/parts/a.npz"),
        (
            str(OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), "a.npz")),
            "cannot use a.npz: the disk is full",
        ),
        (f"cannot save a: {os.strerror(errno.EROFS)}", "cannot save a: the disk is read-only"),
    ],
)
def test_message_has_no_service_name_or_errno_text(message, expected):
    assert reword_message(message) == expected


def test_piece_changes_when_moved_lost_or_unobserved_but_not_with_noise():
    monitor = PieceMonitor()

    def is_changed(x, now):
        index = monitor.index
        observation = x and Observation(Pose2D(x, 0.0), None, 0.01, 1e-4, 50, "", (640, 480))
        monitor.update(observation, now, is_triggered=False)
        return monitor.index != index

    assert is_changed(100, 0.0)
    assert not any([is_changed(100.5, 0.1), is_changed(None, 0.2), is_changed(99.5, 0.3)])
    assert is_changed(110, 0.4) and is_changed(None, 1.0) and is_changed(110, 1.1)
    assert is_changed(110, 60.0)

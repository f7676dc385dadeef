"""The console's commands, access checks and limits, over HTTP, on a simulated cell."""

import contextlib
import http.client
import json
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pytest
from console_helpers import STOP_FAILURE, ServoStub
from trajectory_msgs.msg import JointTrajectory

from pixtrack_ros.errors import SettingError
from pixtrack_ros.ros.console.drawing import draw_mask
from pixtrack_ros.ros.console.peers import RESPONSE_TIMEOUT
from pixtrack_ros.ros.console.server import (
    MAX_COMMANDS,
    MAX_CONNECTIONS,
    MAX_REQUEST_BYTES,
    MAX_VIEWERS,
    Server,
)
from pixtrack_ros.ros.process import launching
from pixtrack_ros.ros.process.harness import Probe, start_console, stop_node
from pixtrack_ros.ros.process.simulated_cell import SimulatedCell

BOX = [250, 170, 140, 140]


class ConsoleClient:
    def __init__(self, cell, address, directory=None):
        self.cell, self.url, self.directory = cell, urlsplit(address), directory
        self.tracker = f"{cell.get_namespace()}/target0"

    def send_request(self, path, body=None, base=None, **headers):
        connection = http.client.HTTPConnection(self.url.netloc, timeout=20)
        with contextlib.closing(connection):
            full_path = (self.url.path if base is None else base) + path
            connection.request("GET" if body is None else "POST", full_path, body, headers)
            response = connection.getresponse()
            return response.status, response.read()

    def send_command(self, command, **request):
        status, content = self.send_request(
            command, json.dumps({"tracker": self.tracker, **request})
        )
        return status, json.loads(content)["message"]

    def wait_for_tracker(self, condition):
        def is_satisfied():
            self.cell.spin_for(0.1)
            trackers = json.loads(self.send_request("state")[1])["trackers"]
            return trackers and condition(trackers[0])

        self.cell.wait_until("the tracker's state", is_satisfied)


@pytest.fixture(scope="module")
def client(ros, tmp_path_factory):
    cell = SimulatedCell(f"/console_{os.getpid()}", "crooked", triggered=True)
    directory = tmp_path_factory.mktemp("page")
    try:
        cell.start_untaught(directory)
        client = ConsoleClient(cell, cell.start_console(), directory)
        client.wait_for_tracker(lambda tracker: tracker["parameters"])
        cell.wait_until("the servo", lambda: client.send_command("stop")[0] == 200)

        def has_image():
            client.send_command("trigger")
            cell.spin_for(0.3)
            return client.send_request(f"image?kind=full&tracker={client.tracker}")[0] == 200

        cell.wait_until("an image", has_image)
        yield client
    finally:
        cell.destroy_node()


# The tests without `client` come first, so that its nodes do not run idle meanwhile.
def test_stop_outlasts_the_response_timeout_and_reports_a_failure(ros):
    probe = Probe(f"/console_stop_{os.getpid()}")
    servo = ServoStub(probe)
    process, address = start_console(probe.get_namespace(), {})
    client = ConsoleClient(probe, address)

    def send_stop():
        future = pool.submit(client.send_command, "stop")
        probe.wait_until("the response to stop", future.done)
        return future.result()

    try:
        with ThreadPoolExecutor(1) as pool:
            probe.wait_until("the servo", lambda: send_stop()[0] == 200)
            servo.fail_stops_after(RESPONSE_TIMEOUT + 0.5)
            assert send_stop() == (400, STOP_FAILURE)
    finally:
        stop_node(process)
        probe.destroy_node()


def test_port_in_use_is_a_setting_error():
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        pytest.raises(SettingError, match="cannot listen"),
    ):
        Server(None, *listener.getsockname(), "token")


@pytest.mark.parametrize(
    ("radius", "points"),
    [
        (1, [(20.3, 10.7), (60, 40)]),
        (7.5, [(40, 25)]),
        (4, [(-20, 25), (40, 25), (40, 100), (100, -20)]),
        (20, [(-15, -15), (10, 60)]),
    ],
)
def test_mask_is_the_ellipse_minus_the_strokes(radius, points):
    drawing = {"ellipse": True, "strokes": [{"radius": radius, "points": points}]}
    mask = draw_mask(drawing, (10, 5, 60, 40), (80, 50))
    y, x = np.indices(mask.shape) + 0.5
    is_inside = np.hypot((x - 40) / 30, (y - 25) / 20) < 1
    line = np.concatenate(
        [np.linspace(*segment, 200) for segment in zip([points[0], *points], points, strict=False)]
    )
    distance = np.hypot(x[..., None] - line[:, 0], y[..., None] - line[:, 1]).min(axis=2)
    assert not mask[~is_inside | (distance < radius - 1.5)].any()
    assert mask[is_inside & (distance > radius + 2)].all()


def test_launch_file_adds_the_console_only_on_request():
    assert not launching.make_console_options({"namespace": "a", "console": "False"})
    (options,) = launching.make_console_options(
        {"namespace": "a", "console": "true", "console_port": "9000"}
    )
    assert options["parameters"] == [{"port": "9000"}]
    with pytest.raises(SettingError, match="true or false"):
        launching.make_console_options({"namespace": "a", "console": "ture"})


def test_server_listens_on_loopback_only(client):
    lines = Path("/proc/net/tcp").read_text().splitlines()
    listeners = {line.split()[1] for line in lines if line.split()[3] == "0A"}  # TCP_LISTEN.
    port = f"{client.url.port:04X}"
    assert {address for address in listeners if address.endswith(port)} == {f"0100007F:{port}"}
    assert client.url.hostname == "127.0.0.1" and len(client.url.path) > 32


@pytest.mark.parametrize(
    ("path", "body"), [("", None), ("api.js", None), ("state", None), ("stop", "")]
)
def test_every_request_requires_token_and_own_host_and_origin(client, path, body):
    for base in "/", "/wrong/", client.url.path[:-2] + "/", "/%C3%A9/":
        assert client.send_request(path, body, base)[0] == 403
    for foreign_headers in (
        {"Host": "evil.example"},
        {"Host": "127.0.0.1.evil.example"},
        {"Host": "evil.example", "Origin": "http://evil.example"},
        {"Origin": "http://evil.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": "["},
    ):
        assert client.send_request(path, body, **foreign_headers)[0] == 403
    assert (
        client.send_request(path, body, Host="localhost:9000", Origin="http://localhost:9000")[0]
        == 200
    )


def test_motion_requires_allow_motion_at_startup_but_stop_does_not(client):
    trajectories = client.cell.record_messages(JointTrajectory, "joint_trajectory")
    assert not client.cell.set_parameter("allow_motion", True, "pixtrack_console").successful
    for job in "calibrate", "align":
        status, message = client.send_command(job)
        assert status == 403 and "allow_motion" in message
    assert client.send_command("stop") == (200, "stopped") and not trajectories


def test_paths_are_rejected_and_discarding_a_target_requires_confirmation(client):
    for path in "../server.py", "..%2Fserver.py", "%2Fetc%2Fpasswd":
        assert client.send_request(path)[0] == 404
    assert client.send_command("teach", box=BOX) == (200, "")
    assert client.send_command("teach", box=BOX, ellipse=True)[0] == 428
    assert client.send_command("save")[0] == 200
    outside = client.directory.parent / "outside.npz"
    outside.write_bytes((client.directory / "part.npz").read_bytes())
    for name in "../outside.npz", str(outside), "new.npz", ["part.npz"], None:
        assert client.send_command("product", name=name) == (
            400,
            "the name is not in the tracker's list of products",
        )

    client.wait_for_tracker(lambda tracker: tracker["values"]["saved"] == "true")
    assert client.send_command("teach", box=BOX, ellipse=True) == (200, "")
    assert client.send_command("product", name="part.npz")[0] == 428
    assert client.send_command("product", name="part.npz", confirmed=True)[0] == 200
    client.wait_for_tracker(lambda tracker: tracker["values"]["saved"] == "true")


def test_replacing_a_product_requires_a_confirmation_that_names_it(client):
    assert client.send_command("teach", box=BOX, confirmed=True) == (200, "")
    assert client.send_command("save_as", name="first")[0] == 200
    content = (client.directory / "first.npz").read_bytes()
    assert client.send_command("teach", box=BOX, ellipse=True, confirmed=True) == (200, "")
    for command, name in ("save", None), ("save_as", "first"), ("save_as", "FIRST.npz"):
        for confirmation in {}, {"confirmed": True}, {"replace": "part.npz"}:
            status, message = client.send_command(command, name=name, **confirmation)
            assert status == 428 and "first.npz" in message
    for command in "save_as", "new_product":
        assert client.send_command(command, name="../first", confirmed=True)[0] == 400
    assert client.send_command("new_product", name="second")[0] == 428
    assert (client.directory / "first.npz").read_bytes() == content
    assert client.send_command("save", replace="first.npz")[0] == 200
    assert (client.directory / "first.npz").read_bytes() != content


def test_invalid_request_is_rejected_with_its_cause(client):
    assert client.send_request("teach", " " * (MAX_REQUEST_BYTES + 1))[0] == 413
    for body in "[]", "{", "[" * 100_000, b"\xff":
        assert client.send_request("teach", body)[0] == 400
    for request, cause in [
        ({"box": [1, 2, 3]}, "four integers"),
        ({"box": [600, 0, 50, 50]}, "640x480"),
        ({"box": BOX, "strokes": 5}, "a stroke"),
        ({"box": BOX, "strokes": [{"radius": 900, "points": [[0, 0], [9e4, 0]] * 99}]}, "too long"),
        ({"box": BOX, "strokes": [{"radius": 200, "points": [[320, 240]]}]}, "zero everywhere"),
        ({"box": BOX, "tracker": "/other"}, "not running"),
    ]:
        status, message = client.send_command("teach", confirmed=True, **request)
        assert status == 400 and cause in message


def test_viewers_and_connections_are_limited_without_blocking_stop(client):
    statuses = [client.send_request(f"state?viewer={index}")[0] for index in range(MAX_VIEWERS + 1)]
    assert statuses[0] == 200 and statuses[-1] == 429
    with contextlib.ExitStack() as stack:
        idle_sockets = []
        for _ in range(MAX_CONNECTIONS + 10):
            address = "127.0.0.1", client.url.port
            idle_sockets.append(stack.enter_context(socket.create_connection(address, timeout=10)))
            client.cell.spin_for(0.002)
        assert client.send_command("stop")[0] == 200
        with contextlib.suppress(ConnectionResetError):
            assert idle_sockets[0].recv(1) == b""


def test_pending_commands_are_limited_without_blocking_stop(client):
    with ThreadPoolExecutor(MAX_COMMANDS + 1) as pool:
        client.cell.processes["target0"].send_signal(signal.SIGSTOP)
        try:
            futures = [
                pool.submit(client.send_command, "products") for _ in range(MAX_COMMANDS + 1)
            ]
            assert next(as_completed(futures)).result()[0] == 429
            assert client.send_command("stop")[0] == 200
        finally:
            client.cell.processes["target0"].send_signal(signal.SIGCONT)

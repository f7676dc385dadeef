"""Chromium, a simulated cell with its console, and a user's actions: a pytest plugin."""

import contextlib
import functools
import os
import re
import shutil

import numpy as np
import pytest
from forked_node import ForkedNode

from pixtrack_ros.ros.process.harness import build_node_command
from pixtrack_ros.ros.process.simulated_cell import SimulatedCell

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=15_000)
# An emulated GPU, and a renderer for each window's hidden address bar, would only cost CPU time.
CHROMIUM_ARGS = [
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,"
    "InitialWebUI,WebUIReloadButton,PreloadTopChromeWebUI",
]
LAPTOP = {"viewport": {"width": 1280, "height": 800}}
TABLET = {"viewport": {"width": 800, "height": 1280}, "has_touch": True, "device_scale_factor": 2}
SMALL_TABLET = {"viewport": {"width": 768, "height": 1024}}
PART_CORNERS = (250, 170), (390, 310)
"""Of a box around the simulated cell's part, at its start pose."""


class ConsoleCell(SimulatedCell):
    """Its nodes are forked, and log to `directory`."""

    def __init__(self, name, directory, triggered, **servo_parameters):
        super().__init__(f"/page_{os.getpid()}_{name}", "crooked", triggered, **servo_parameters)
        self.directory, self.address = directory, ""

    def start_console(self, **parameters):
        self.processes["console"], self.address = fork_console(self, **parameters)
        return self.address

    def _spawn_process(self, executable, parameters, ros_args):
        command = build_node_command(executable, self.get_namespace(), parameters, ros_args)
        return ForkedNode(executable, command, self.directory / f"{executable}.log")


def fork_console(probe, **parameters):
    """Return the console's process and its URL."""
    log_path = probe.directory / "console_node.log"
    command = build_node_command("console_node", probe.get_namespace(), {"port": 0, **parameters})
    process = ForkedNode("console_node", command, log_path)
    match = probe.wait_until("the URL", lambda: re.search(r"http://\S+/\n", log_path.read_text()))
    return process, match[0].strip()


@pytest.fixture(scope="session")
def get_window():
    """Pages are reused, since opening one costs Chromium about a second of CPU time."""

    @functools.cache
    def open_window(has_fake_clock, **options):
        page = browser.new_page(**options)
        if has_fake_clock:
            page.clock.install()
        return page

    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_ARGS
        )
        yield open_window
        browser.close()


@pytest.fixture
def open_page(get_window):
    def load_page(address, device=LAPTOP, has_fake_clock=False):
        options = dict(device)
        viewport = options.pop("viewport")
        page = get_window(has_fake_clock, **options)
        page.set_viewport_size(viewport)
        for event, listener in (
            ("pageerror", lambda error: errors.append(error)),
            ("request", lambda sent: sent.url.startswith(address) or errors.append(sent.url)),
        ):
            page.on(event, listener)
            cleanup.callback(page.remove_listener, event, listener)
        cleanup.callback(reset_page, page)
        page.goto(address)
        return page

    errors = []
    with contextlib.ExitStack() as cleanup:
        yield load_page
    assert not errors


def reset_page(page):
    print(page.locator("body").inner_text())  # pytest shows it if the test has failed.
    page.goto("about:blank")
    page.unroute_all(behavior="ignoreErrors")
    page.context.set_offline(False)


def save_screenshot(page, name):
    """Also checks what must hold for every view. SCREENSHOTS names an output directory."""
    stop = page.locator("#stop").bounding_box()
    assert stop["y"] >= 0 and stop["x"] + stop["width"] <= page.viewport_size["width"]
    expect(page.locator("#open-products")).to_be_in_viewport(ratio=1)
    expect(page.locator("#product")).to_be_in_viewport(ratio=1)
    assert not re.search(r"~/|Errno", page.locator("body").inner_text())
    if directory := os.environ.get("SCREENSHOTS"):
        page.screenshot(path=f"{directory}/{name}.png")


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def select_tool(page, name):
    """Also waits for the full-resolution image."""
    click_button(page, name)
    read_center_alpha = """view =>
        view.getContext("2d").getImageData(view.width / 2, view.height / 2, 1, 1).data[3]"""
    while not page.locator("#view").evaluate(read_center_alpha):
        page.wait_for_timeout(50)


def to_screen_points(page, *points, size=(640, 480)):
    """Convert image coordinates, for a view that is not zoomed."""
    view = page.locator("#view").bounding_box()
    sides = np.array([view["width"], view["height"]])
    positions = (np.subtract(points, np.divide(size, 2))) * min(sides / size) + sides / 2
    return (positions + (view["x"], view["y"])).tolist()


def drag_mouse(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=2)
    page.mouse.up()


def drag_fingers(page, *fingers):
    """Each finger is a start and an end point."""
    session = page.context.new_cdp_session(page)
    for kind, fraction in ("Start", 0), ("Move", 0.3), ("Move", 0.6), ("Move", 1):
        positions = [
            np.add(start, fraction * np.subtract(end, start)).tolist() for start, end in fingers
        ]
        points = [{"x": x, "y": y, "id": index} for index, (x, y) in enumerate(positions)]
        session.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points})
    session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def run_step(page, name, label, timeout=15):
    click_button(page, label)
    expect(page.locator(f"#{name}.done")).to_be_visible(timeout=1000 * timeout)


def draw_box(page, *corners, tool="Box"):
    select_tool(page, tool)
    drag_mouse(page, *to_screen_points(page, *(corners or PART_CORNERS)))


def run_command(page, label, command):
    """Click the button `label`, and return the response to its request."""
    with page.expect_response(re.compile(f"/{command}(\\?|$)")) as response:
        click_button(page, label)
    return response.value


def enter_name(page, label, name):
    click_button(page, label)
    page.locator("#name").fill(name)
    page.locator("#name").press("Enter")


def change_product(page, name):
    click_button(page, "Product")
    page.locator("#products").get_by_role("button", name=" ".join(name.split()), exact=True).click()


def count_colored_pixels(canvas, color):
    """Count the pixels of the locator `canvas` that are near the BGR `color`."""
    return canvas.evaluate(
        """(canvas, color) => {
            if (!canvas.width) return 0;
            const { width, height } = canvas;
            const { data } = canvas.getContext("2d").getImageData(0, 0, width, height);
            let count = 0;
            for (let index = 0; index < data.length; index += 4) {
                const isNear = (value, channel) => Math.abs(data[index + 2 - channel] - value) < 70;
                count += color.every(isNear);
            }
            return count;
        }""",
        list(color),
    )

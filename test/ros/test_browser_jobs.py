"""Commissioning, jobs and Stop in Chromium, on one cell that is calibrated once."""

import re
import signal
import socket

import pytest
from browser_helpers import (
    ConsoleCell,
    click_button,
    count_colored_pixels,
    drag_mouse,
    draw_box,
    expect,
    fork_console,
    run_step,
    save_screenshot,
    select_tool,
    to_screen_points,
)
from console_helpers import STOP_FAILURE, ServoStub
from sensor_msgs.msg import RegionOfInterest
from std_srvs.srv import SetBool

from pixtrack_ros.ros.process.harness import stop_node
from pixtrack_ros.ros.sim.cell_node import CellSettings
from pixtrack_ros.vision.overlay import MASK_COLOR
from pixtrack_ros.vision.target_file import load_target

pytest_plugins = ["browser_helpers"]

FAST_STAGE = {
    "calibration_travel": 0.0015,
    "max_speed": 0.02,
    "max_acceleration": 0.5,
    "max_angular_speed": 0.5,
    "max_angular_acceleration": 10.0,
}
DEBUG_RATE = 2.0  # Hz. Drawing and showing more images only costs CPU time.
SLOW_SPEED = 0.0001  # m/s. A job then outlasts the test's steps.


@pytest.fixture(scope="module")
def cell(ros, tmp_path_factory):
    cell = ConsoleCell("jobs", tmp_path_factory.mktemp("jobs"), False, timeout=2.0, **FAST_STAGE)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        cell.port = listener.getsockname()[1]  # A restarted console needs the same one.
    try:
        cell.start_untaught(
            cell.directory,
            debug_rate=DEBUG_RATE,
            stage_calibration=str(cell.directory / "calibration.yaml"),
        )
        cell.start_console(allow_motion=True, port=cell.port)
        yield cell
    finally:
        cell.destroy_node()


@pytest.fixture
def page(cell, open_page):
    """A page on the commissioned cell. Without the commissioning test, this commissions it."""
    page = open_page(cell.address)
    if not (cell.directory / "part.npz").exists():
        draw_box(page)
        for name, label in ("teach", "Teach"), ("calibrate", "Calibrate"):
            run_step(page, name, label, 90)
        cell.set_goals()
        run_step(page, "save", "Save")
    expect(page.locator("#state")).to_have_text("tracking")
    yield page
    assert cell.call(SetBool, "pixtrack_servo/enable", data=False).success
    assert cell.set_parameter("max_speed", FAST_STAGE["max_speed"], "pixtrack_servo").successful
    for name in "new_pieces", "load_shift", "load_turn":
        assert cell.set_parameter(name, getattr(CellSettings(), name), "sim_cell").successful


def load_part(cell, page):
    """Wait until the page shows the part's offset of at least 1 mm."""
    cell.load_part()
    expect(page.locator("#offset")).to_have_text(re.compile(r"\d{3}\.\d.* µm"))


def start_slow_job(cell, page, label):
    assert cell.set_parameter("max_speed", SLOW_SPEED, "pixtrack_servo").successful
    click_button(page, label)
    expect(page.locator(f"#{label.lower()}.running")).to_be_visible()
    cell.wait_until("the job", lambda: not is_servo_idle(cell))


def assert_goal_is_refused(cell, page):
    expect(page.get_by_role("button", name="Set the goal")).to_be_disabled()
    request = {"tracker": f"{cell.get_namespace()}/target0"}
    response = page.request.post(f"{cell.address}goal", data=request)
    assert response.status == 400 and "press Stop" in response.json()["message"]


def is_servo_idle(cell):
    """The servo accepts a change of a parameter only while it is disabled."""
    result = cell.set_parameter("max_tries", 5, "pixtrack_servo")
    return result.successful and cell.set_parameter("max_tries", 4, "pixtrack_servo").successful


# This test comes first, so that the nodes of `cell` do not run idle meanwhile.
def test_slow_stop_shows_its_progress_and_its_failure(harness, open_page):
    servo = ServoStub(harness)
    harness.processes["console_node"], address = fork_console(harness)
    page = open_page(address, has_fake_clock=True)
    health, activity = page.locator("#health"), page.locator("#activity")
    harness.wait_until("the servo", lambda: "no problem" in health.text_content())
    servo.fail_stops_after(0)
    click_button(page, "Stop")
    expect(activity).to_contain_text("stopping")
    # The servo responds only while the harness spins. Let the other commands' timeout pass first.
    page.clock.set_fixed_time(page.evaluate("Date.now()") / 1000)
    page.clock.fast_forward(13_000)
    expect(page.locator("#alert")).to_be_hidden()
    harness.wait_until("the request", lambda: servo.request_count)
    expect(page.locator("#alert")).to_contain_text(f"Stop failed: {STOP_FAILURE}")
    expect(activity).to_be_empty()
    save_screenshot(page, "stop_failed")

    servo.fail_stops_after(0)
    page.locator("#stop").press("Enter")
    harness.wait_until("the keyboard's request", lambda: servo.request_count)


def test_commissioning_workflow_with_faults(cell, open_page):
    page, product_path = open_page(cell.address), cell.directory / "part.npz"
    expect(page.locator("#state")).to_have_text("waiting")
    select_tool(page, "Box")
    drag_mouse(page, *to_screen_points(page, (20, 20), (120, 120)))
    click_button(page, "Teach")
    expect(page.locator("#teach.rejected")).to_contain_text("the box is flat")
    save_screenshot(page, "rejected")

    drag_mouse(page, *to_screen_points(page, (250, 170), (390, 310)))
    click_button(page, "Paint out")
    drag_mouse(page, *to_screen_points(page, (300, 240), (320, 240)))
    save_screenshot(page, "drawing")
    run_step(page, "teach", "Teach")
    expect(page.locator("#state")).to_have_text("tracking")
    expect(page.locator("#coverage")).to_have_text(re.compile(r"^(0\.9\d|1\.00)$"))
    cell.wait_until(
        "the mask", lambda: count_colored_pixels(page.locator("#view"), MASK_COLOR) > 50
    )
    click_button(page, "Inspect")
    expect(page.locator("#action-note.error")).to_contain_text("calibrate first")
    page.get_by_role("tab", name="Offset").click()
    run_step(page, "calibrate", "Calibrate", 90)
    page.wait_for_timeout(500)
    run_step(page, "goal", "Set the goal")
    cell.set_goals()  # The same pose, so that the cell records the ground truth.

    select_tool(page, "Ellipse")
    drag_mouse(page, *to_screen_points(page, (240, 160), (400, 320)))
    click_button(page, "Teach")
    expect(page.locator("#confirmation")).to_contain_text("not saved")
    save_screenshot(page, "confirmation")
    click_button(page, "Keep it")
    click_button(page, "Discard drawing")
    select_tool(page, "Search region")
    drag_mouse(page, *to_screen_points(page, (100, 60), (540, 400)))
    click_button(page, "Look")
    page.wait_for_timeout(300)
    run_step(page, "save", "Save")
    target, goal = load_target(product_path)
    assert target.box == pytest.approx((250, 170, 140, 140), abs=1) and goal
    assert target.search_region == pytest.approx((100, 60, 440, 340), abs=1)
    left, top = target.origin
    assert not target.mask[240 - top, 310 - left] and target.mask[200 - top, 310 - left]

    assert cell.set_parameter("max_speed", 0.0005, "pixtrack_servo").successful
    cell.load_part()
    click_button(page, "Align")
    expect(page.locator("#activity")).to_contain_text("aligning")
    page.wait_for_timeout(600)
    save_screenshot(page, "moving")
    click_button(page, "Stop")
    expect(page.locator("#align.rejected")).to_contain_text("Stopped")
    cell.spin_for(0.6)
    error_at_stop = cell.get_error()
    cell.spin_for(0.3)
    assert cell.get_error() == pytest.approx(error_at_stop, abs=2) and error_at_stop[0] > 300
    assert cell.set_parameter("max_speed", FAST_STAGE["max_speed"], "pixtrack_servo").successful

    cell.processes["sim_cell"].send_signal(signal.SIGSTOP)
    try:
        expect(page.locator(".stale #stale")).to_have_text("The camera has stalled")
        expect(page.locator("#coverage")).to_have_text("–")
        expect(page.locator("#sigma")).to_have_text("–")
        expect(page.locator("#offset")).to_have_text("–")
        expect(page.locator("#health")).to_contain_text("check the camera")
        save_screenshot(page, "stalled")
    finally:
        cell.processes["sim_cell"].send_signal(signal.SIGCONT)
    assert stop_node(cell.processes["target0"]) == 0
    expect(page.locator(".stale #stale")).to_have_text("The tracker is not running")
    cell.start_tracker(target_file=str(product_path), debug_rate=DEBUG_RATE)
    expect(page.locator("#state")).to_have_text("tracking")
    page.context.set_offline(True)
    expect(page.locator(".stale #stale")).to_have_text("No connection to the console")
    expect(page.locator("#activity")).to_have_text("The stage's state is unknown")
    expect(page.locator("#product")).to_have_text("unknown")
    page.context.set_offline(False)
    expect(page.locator("#stale")).to_be_hidden()

    run_step(page, "align", "Align")
    assert cell.get_error()[0] < 3
    save_screenshot(page, "aligned")


def test_teaching_another_part_removes_the_old_result_and_refusal(cell, page):
    run_step(page, "align", "Align")
    click_button(page, "Add a negative")
    expect(page.locator("#action-note.error")).to_contain_text("cannot be a negative")
    # From another client, and at the same pose, so that only the product changes.
    publisher = cell.create_publisher(RegionOfInterest, "target0/set_target", 1)
    cell.wait_until("the tracker", publisher.get_subscription_count)
    expect(page.locator("#align.done")).to_contain_text("Aligned to")
    publisher.publish(RegionOfInterest(x_offset=245, y_offset=165, width=150, height=150))
    expect(page.locator("#product")).to_have_text("taught, not saved")
    expect(page.locator("#align:not(.done)")).to_have_text("AlignSet the goal first.")
    expect(page.locator("#action-note")).to_have_text("Samples: 0. Negatives: 0.")
    cell.set_goals()
    expect(page.locator("#align:not(.done)")).to_contain_text("Moves the part")
    assert cell.set_parameter("target_file", str(cell.directory / "part.npz"), "target0").successful


def test_double_click_on_align_gives_a_steady_result_for_that_piece_only(cell, page):
    assert cell.set_parameter("new_pieces", True, "sim_cell").successful
    load_part(cell, page)
    # Two separate requests too, as from two pages.
    page.get_by_role("button", name="Align").dblclick()
    assert page.request.post(f"{cell.address}align", data={}).ok
    expect(page.locator("#align.done")).to_contain_text("Aligned to")
    expect(page.locator(".rejected, #alert:visible")).to_have_count(0)

    # The noise of each image's offset is far above this deadband.
    assert cell.set_parameter("deadband", 1e-8, "pixtrack_servo").successful
    count_changes = """step => new Promise((resolve) => {
        let count = 0;
        const observer = new MutationObserver(() => (count += !step.matches(".done")));
        observer.observe(step, { attributes: true });
        setTimeout(() => resolve(count), 2500);
    })"""
    change_count = page.locator("#align").evaluate(count_changes)
    assert cell.set_parameter("deadband", 1e-6, "pixtrack_servo").successful
    assert change_count == 0
    save_screenshot(page, "steady")

    # About a pixel from the goal, which is the hardest case to tell from noise.
    for name, value in {"new_pieces": False, "load_shift": 7e-5, "load_turn": 0.0}.items():
        assert cell.set_parameter(name, value, "sim_cell").successful
    click_button(page, "Load another piece")
    expect(page.locator("#align:not(.done)")).to_contain_text("Moves the part")


def test_goal_is_refused_during_align_and_escape_stops_it_with_the_list_open(cell, page):
    load_part(cell, page)
    start_slow_job(cell, page, "Align")
    assert_goal_is_refused(cell, page)

    click_button(page, "Product")
    page.get_by_role("button", name="part.npz").focus()
    save_screenshot(page, "product_list")
    assert not page.locator("select").count()  # Its list would consume Escape, unless headless.
    page.keyboard.press("Escape")
    expect(page.locator("#align.rejected:not(.done)")).to_contain_text("Stopped")
    assert is_servo_idle(cell)
    expect(page.locator("#save.done")).to_be_visible()  # The goal is unchanged.


def test_page_recovers_from_a_console_restart_and_retries_its_stop(cell, page):
    load_part(cell, page)
    start_slow_job(cell, page, "Calibrate")
    address, alert = cell.address, page.locator("#alert")
    assert stop_node(cell.processes["console"]) == 0
    expect(alert).to_contain_text("Stop will not reach the stage")
    assert cell.start_console(allow_motion=True, port=cell.port) == address
    expect(alert).to_be_hidden()
    expect(page.locator("#calibrate.running")).to_contain_text("Running")
    expect(page.locator("#activity")).to_contain_text("calibrating")
    assert_goal_is_refused(cell, page)

    assert stop_node(cell.processes["console"]) == 0
    click_button(page, "Stop")
    expect(alert).to_contain_text("STOP HAS NOT ARRIVED")
    save_screenshot(page, "stop_lost")
    assert not is_servo_idle(cell)
    cell.start_console(allow_motion=True, port=cell.port)
    expect(alert).to_be_hidden()
    assert is_servo_idle(cell)
    expect(page.locator("#activity")).to_be_empty()


def test_stop_that_hangs_is_reported_and_retried(cell, page):
    load_part(cell, page)
    start_slow_job(cell, page, "Align")
    page.route("**/stop?*", lambda _: None)  # Neither forwarded nor answered.
    click_button(page, "Stop")
    expect(page.locator("#alert")).to_contain_text("STOP HAS NOT ARRIVED")
    page.unroute("**/stop?*")
    expect(page.locator("#align.rejected")).to_contain_text("Stopped")
    expect(page.locator("#alert")).to_be_hidden()

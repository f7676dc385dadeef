"""Teaching and managing products in Chromium, on one cell with a triggered camera."""

import re
import shutil

import pytest
from browser_helpers import (
    LAPTOP,
    SMALL_TABLET,
    TABLET,
    ConsoleCell,
    change_product,
    click_button,
    drag_fingers,
    draw_box,
    enter_name,
    expect,
    run_command,
    run_step,
    save_screenshot,
    select_tool,
    to_screen_points,
)
from geometry_msgs.msg import PointStamped
from sensor_msgs.msg import RegionOfInterest
from std_srvs.srv import Trigger

from pixtrack_ros.ros.process.harness import stop_node
from pixtrack_ros.vision.target_file import load_target

pytest_plugins = ["browser_helpers"]

LARGE_CORNERS = (200, 120), (440, 360)


@pytest.fixture(scope="module")
def cell(ros, tmp_path_factory):
    cell = ConsoleCell("products", tmp_path_factory.mktemp("products"), True, timeout=2.0)
    cell.box_publisher = cell.create_publisher(RegionOfInterest, "target0/set_target", 1)
    try:
        cell.start_untaught(cell.directory)
        cell.start_console()
        yield cell
    finally:
        cell.destroy_node()


@pytest.fixture
def page(cell, open_page, request):
    """A page on which the test's own product, `cell.product_path`, is taught and saved."""
    cell.product_path = cell.directory / f"{request.node.originalname.split('_')[1]}.npz"
    assert cell.call(Trigger, "target0/reset").success
    assert cell.set_parameter("target_file", str(cell.product_path), "target0").successful
    cell.wait_until("the tracker", cell.box_publisher.get_subscription_count)
    cell.box_publisher.publish(RegionOfInterest(x_offset=250, y_offset=170, width=140, height=140))
    cell.wait_until(
        "the product",
        lambda: cell.trigger_camera() or cell.call(Trigger, "target0/save_target").success,
    )
    page = open_page(cell.address, getattr(request, "param", LAPTOP))
    expect(page.locator("#product")).to_have_text(cell.product_path.name)
    return page


def read_box_size(path):
    return pytest.approx(load_target(path)[0].box[2:], abs=1.5)


def test_tablet_with_triggered_camera_and_without_allow_motion(cell, open_page):
    page = open_page(cell.address, TABLET)
    expect(page.locator("#stale")).to_contain_text("No image: trigger")
    click_button(page, "Take a picture")
    expect(page.locator("#stale")).to_contain_text("s ago")
    select_tool(page, "Ellipse")
    drag_fingers(page, to_screen_points(page, (235, 155), (405, 325)))
    drag_fingers(
        page,
        to_screen_points(page, (300, 240), (250, 240)),
        to_screen_points(page, (340, 240), (390, 240)),
    )
    save_screenshot(page, "tablet_drawing")
    run_step(page, "teach", "Teach")
    run_step(page, "goal", "Set the goal")
    run_step(page, "save", "Save")
    assert load_target(cell.directory / "part.npz")[0].box == pytest.approx(
        (235, 155, 170, 170), abs=1
    )
    expect(page.get_by_role("button", name="Calibrate")).to_be_disabled()
    expect(page.locator("#calibrate")).to_contain_text("allow_motion")

    name = "<img src=x onerror=alert(1)>  .npz"
    shutil.copy(cell.directory / "part.npz", cell.directory / name)
    (cell.directory / "damaged.npz").write_text("no archive")
    for product, selector, text in (
        ("damaged.npz", "#alert", "damaged"),
        (name, "#product", "<img src"),
    ):
        change_product(page, product)
        expect(page.locator(selector)).to_contain_text(text)
    assert not page.locator("img").count() and cell.call(Trigger, "target0/find").success
    click_button(page, "Fit")
    save_screenshot(page, "tablet")


@pytest.mark.parametrize("page", [SMALL_TABLET], indirect=True, ids=["small_tablet"])
def test_second_product_replaces_the_first_only_when_confirmed(cell, page):
    first_path, confirmation = cell.product_path, page.locator("#confirmation")
    first_content = first_path.read_bytes()
    draw_box(page, *LARGE_CORNERS)
    run_step(page, "teach", "Teach")
    click_button(page, "Save")
    expect(confirmation).to_contain_text(f"replaces the saved product {first_path.name}")
    save_screenshot(page, "small_tablet_replace")
    click_button(page, "Keep it")

    enter_name(page, "Save as", "../outside")
    expect(page.locator("#name-error")).to_contain_text("must not contain a slash")
    save_screenshot(page, "small_tablet_name")
    enter_name(page, "Save as", "<b>large")
    expect(page.locator("#product")).to_have_text("<b>large.npz")
    assert read_box_size(cell.directory / "<b>large.npz") == (240, 240)

    enter_name(page, "New product", first_path.stem)
    expect(page.locator("#name-error")).to_contain_text("exists already")
    enter_name(page, "New product", "third")
    expect(page.locator("#product")).to_have_text("third.npz, not taught yet")
    draw_box(page, (240, 160), (400, 320))
    run_step(page, "teach", "Teach")
    run_step(page, "save", "Save")
    assert read_box_size(cell.directory / "third.npz") == (160, 160)

    enter_name(page, "Save as", first_path.stem)
    expect(confirmation).to_contain_text(f"replaces the saved product {first_path.name}")
    assert first_path.read_bytes() == first_content
    click_button(page, "Replace")
    expect(page.locator("#product")).to_have_text(first_path.name)
    assert read_box_size(first_path) == (160, 160)
    save_screenshot(page, "small_tablet")


def test_redrawn_box_is_taught_and_survives_a_click_on_the_trackers_name(cell, page):
    run_step(page, "goal", "Set the goal")
    draw_box(page, (240, 160), (400, 320))
    click_button(page, "Teach")
    expect(page.locator("#confirmation")).to_contain_text("not saved")
    draw_box(page, *LARGE_CORNERS)
    click_button(page, "target0")
    expect(page.locator("#confirmation")).to_be_visible()
    run_step(page, "teach", "Go on")
    click_button(page, "Save")
    run_step(page, "save", "Replace")
    assert read_box_size(cell.product_path) == (240, 240)


def test_goal_is_set_on_a_new_image_and_a_restart_is_announced(cell, page):
    click_button(page, "Load another piece")  # The last image shows the previous one.
    centers = cell.record_messages(PointStamped, "target0/center", 1)
    run_step(page, "goal", "Set the goal")
    run_step(page, "save", "Save")
    centers.clear()
    cell.wait_until("a center", lambda: cell.trigger_camera() or centers)
    goal, center = load_target(cell.product_path)[1], centers[0].point
    assert (goal["center_x"], goal["center_y"]) == pytest.approx((center.x, center.y), abs=0.2)
    assert abs(complex(center.x - 319.5, center.y - 239.5)) > 10

    assert stop_node(cell.processes["target0"]) == 0
    cell.start_tracker(target_file=str(cell.directory / "part.npz"))
    expect(page.locator("#notice")).to_contain_text(re.compile(r"restarted with .*goal\.npz"))
    expect(page.locator("#state")).to_have_text("–")  # The new process has measured nothing.
    save_screenshot(page, "notice")
    change_product(page, cell.product_path.name)
    expect(page.locator("#notice")).to_be_hidden()

    click_button(page, "Load another product")
    save_screenshot(page, "simulator")
    assert run_command(page, "gear", "load_product").ok
    click_button(page, "Take a picture")
    expect(page.locator("#state")).to_have_text("lost")

"""Drawing, samples, inspection, failures and tilt in Chromium, on published images."""

import re

import numpy as np
import pytest
from browser_helpers import (
    LAPTOP,
    SMALL_TABLET,
    TABLET,
    click_button,
    count_colored_pixels,
    drag_mouse,
    expect,
    fork_console,
    run_step,
    save_screenshot,
    select_tool,
    to_screen_points,
)
from example_helpers import BOX, RIGHT, WasherImages
from inspection_helpers import render_image, teach_drawing
from ros_harness import make_raw_image
from sensor_msgs.msg import CameraInfo
from std_msgs.msg import Header

from pixtrack_ros.inspection.overlay import FAILED_COLOR
from pixtrack_ros.ros.common import messages
from pixtrack_ros.sim.backlit import HOLES
from pixtrack_ros.sim.dock import DOCK_DISTANCE, DockRig
from pixtrack_ros.sim.rig import Layout, Placement, Rig
from pixtrack_ros.vision.target_file import load_target

pytest_plugins = ["browser_helpers"]


def start_page(harness, open_page, device=LAPTOP, **tracker_parameters):
    harness.start("tracker_node", triggered=True, **tracker_parameters)
    harness.processes["console_node"], address = fork_console(harness)
    page = open_page(address, device)
    harness.connect_camera()
    expect(page.locator("#stale")).to_contain_text(re.compile("trigger|picture"))
    return page


def show_image(harness, page, render_image, state="tracking"):
    """Publish images until the page shows `state`. It may not have subscribed to the first."""

    def publish_and_check_state():
        harness.publish_and_wait(render_image())
        page.wait_for_timeout(250)
        return page.locator("#state").text_content() == state

    harness.wait_until(state, publish_and_check_state)


@pytest.mark.parametrize("device", [LAPTOP, TABLET], ids=["laptop", "tablet"])
def test_drawn_box_matches_the_displayed_pixels_at_any_zoom(harness, open_page, tmp_path, device):
    """Locates a white border on the screen, as a user would, and drags across it."""
    size, (x, y, w, h) = (2448, 2048), (1801, 403, 95, 91)
    image = Rig(background="plain", size=size).render(Layout(Placement(1848, 448)))
    part = image[y + 4 : y + h - 4, x + 4 : x + w - 4].copy()
    image[y : y + h, x : x + w] = (255, 255, 255)
    image[y + 4 : y + h - 4, x + 4 : x + w - 4] = part
    harness.start_triggered(target_file=str(tmp_path / "part.npz"))
    harness.processes["console_node"], address = fork_console(harness)
    page, message = open_page(address, device), make_raw_image(image, "bgr8")
    harness.publish_and_wait(message)
    find_white_bounds = """view => {
        const { data } = view.getContext("2d").getImageData(0, 0, view.width, view.height);
        const bounds = [1e9, 1e9, 0, 0];
        for (let pixel = 0; pixel < data.length / 4; pixel++) {
            if (Math.min(data[4 * pixel], data[4 * pixel + 2]) < 192) continue;
            [pixel % view.width, Math.floor(pixel / view.width)].forEach((position, axis) => {
                bounds[axis] = Math.min(bounds[axis], position);
                bounds[axis + 2] = Math.max(bounds[axis + 2], position + 1);
            });
        }
        const { left, top } = view.getBoundingClientRect();
        return bounds.map((bound, index) => bound / devicePixelRatio + (index % 2 ? top : left));
    }"""
    for zoom, tolerance in (1, 4), (4, 1), (14, 0):
        select_tool(page, "Box")
        click_button(page, "Fit")
        page.mouse.move(*to_screen_points(page, (1848, 448), size=size)[0])
        page.mouse.wheel(0, -400 * np.log(zoom))
        page.wait_for_timeout(200)
        if zoom > 4:  # Pan the part to the center.
            view = page.locator("#view").bounding_box()
            page.mouse.down(button="right")
            page.mouse.move(view["x"] + view["width"] / 2, view["y"] + view["height"] / 2, steps=3)
            page.mouse.up(button="right")
        corners = page.locator("#view").evaluate(find_white_bounds)
        drag_mouse(page, corners[:2], corners[2:])
        save_screenshot(page, f"zoom{zoom}")
        click_button(page, "Teach")
        while not page.locator("#teach.done").count():
            page.wait_for_timeout(50)  # For the box to reach the tracker.
            harness.publish_and_wait(message)
            page.wait_for_timeout(300)
        if zoom > 1:
            click_button(page, "Save")
        run_step(page, "save", "Replace" if zoom > 1 else "Save")
        left, top, width, height = load_target(tmp_path / "part.npz")[0].box
        assert (left, top, left + width, top + height) == pytest.approx(
            (x, y, x + w, y + h), abs=tolerance
        )


def test_inspection_table_and_failure_records(harness, open_page, capfd):
    teach_drawing(capfd, harness.directory)
    page = start_page(harness, open_page, target_file=str(harness.directory / "plate.npz"))
    verdict, seeds = page.locator("#verdict"), iter(range(1000))

    def show_plate(**options):
        def render_plate():
            return make_raw_image(render_image(1.0, seed=next(seeds), **options), "mono8")

        harness.publish_and_wait(render_plate())

    show_plate()
    click_button(page, "Inspect")
    expect(page.locator("#action-note")).to_contain_text("the tracker's parameter tolerance")
    assert harness.set_parameter("tolerance", 1e-4).successful
    show_plate()
    click_button(page, "Inspect")
    expect(verdict).to_contain_text("Passed all 21 features")
    cells = page.get_by_role("row", name="hole2.diameter").get_by_role("cell").all_text_contents()
    assert [float(text) for text in cells[1:]] == pytest.approx([4, 4, 0, 0.1], abs=0.02)

    show_plate(cuts=HOLES[1:])
    expect(verdict).to_contain_text("No result for this piece")
    click_button(page, "Inspect")
    expect(verdict).to_contain_text("Failed 3 of 21")
    expect(page.locator("#features tbody").first).to_contain_text("hole is missing")
    expect(page.locator("#reason")).to_contain_text("press Add a sample")
    save_screenshot(page, "inspection")

    page.get_by_role("tab", name="Failures").click()
    record = page.locator("#failures button").first
    expect(record).to_contain_text(re.compile("Failed inspection.*hole1 is missing"))
    expect(record.locator("canvas")).not_to_have_attribute("width", "0")
    record.click()
    image = page.locator("#record canvas")
    harness.wait_until("the record's image", lambda: count_colored_pixels(image, FAILED_COLOR) > 20)
    expect(page.locator("#counts")).to_contain_text(re.compile(r"[1-9] failed"))
    save_screenshot(page, "failures")
    expect(page.locator("#simulator")).to_be_hidden()


def test_samples_negatives_and_a_tracker_without_target_file(harness, open_page):
    images = WasherImages()
    page = start_page(harness, open_page, SMALL_TABLET, initial_box=BOX)
    show_image(harness, page, images.render_nominal)
    show_image(harness, page, images.render_wide_bore, "lost")
    click_button(page, "Add a sample")
    expect(page.locator("#action-note")).to_contain_text(re.compile("Added a sample.*samples: 1"))
    show_image(harness, page, images.render_wide_bore)
    harness.publish_and_wait(images.render_marked(RIGHT))
    click_button(page, "Add a negative")
    expect(page.locator("#action-note")).to_contain_text("negatives: 1")
    show_image(harness, page, lambda: images.render_marked(RIGHT), "lost")
    expect(page.locator("#reason")).to_contain_text("Add a negative")

    click_button(page, "Save")
    expect(page.locator("#save.rejected")).to_contain_text("set its parameter target_file")
    assert harness.set_parameter("target_file", str(harness.directory / "absent/a.npz")).successful
    click_button(page, "Save")
    expect(page.locator("#save.rejected")).to_contain_text("its directory does not exist")
    page.get_by_role("tab", name="Failures").click()
    save_screenshot(page, "small_tablet_failures")


def test_tilt_is_shown_once_it_is_measured(harness, open_page):
    rig = DockRig(distortion=0.0)
    page = start_page(harness, open_page, initial_box=list(rig.box), teach_distance=DOCK_DISTANCE)
    info = messages.make_camera_info_message(
        Header(), rig.camera.size, np.reshape(rig.camera.k, (3, 3))
    )
    harness.connect(CameraInfo, "camera_info").publish(info)

    def show_module(offset):
        position, rotation = rig.dock_position + np.array(offset[:3]), np.array(offset[3:])
        show_image(harness, page, lambda: make_raw_image(rig.render(position, rotation), "mono8"))

    show_module(np.zeros(6))
    run_step(page, "goal", "Set the goal")
    for offset in (0.06, 0.03, 0.2, 0.08, 0.03, 0.2), (-0.05, 0.02, 0.1, -0.05, 0.07, -0.3):
        show_module(offset)
    show_module((0.02, 0, 0.02, 0.1, -0.05, 0))
    expect(page.locator("#tilt")).to_have_text(
        re.compile(r"x 5\.[4-9]\d+°, y -(2\.[6-9]|3\.[01])\d+°")
    )
    save_screenshot(page, "tilt")

"""~/inspect and ~/inspection, over DDS."""

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from inspection_helpers import render_image, teach_drawing
from ros_harness import get_values, make_raw_image
from sensor_msgs.msg import Image

from pixtrack_ros.inspection.overlay import FAILED_COLOR, PASSED_COLOR
from pixtrack_ros.sim.backlit import HOLES


def test_inspect_publishes_each_feature_and_draws_it(harness, capfd):
    teach_drawing(capfd, harness.directory)
    inspections = harness.record_messages(DiagnosticArray, "pixtrack/inspection")
    debug_images = harness.record_messages(Image, "pixtrack/debug_image")
    harness.start_tracker(target_file=str(harness.directory / "plate.npz"))

    def inspect_image(image):
        header = harness.publish_and_wait(make_raw_image(image, "mono8")).header
        return header, harness.call_tracker_service("inspect")

    def has_color(message, color):
        return (abs(np.reshape(message.data, (-1, 3)) - color) < 40).all(axis=1).sum() > 20

    assert "no current image" in harness.call_tracker_service("inspect").message
    assert "needs a tolerance" in inspect_image(render_image())[1].message
    assert harness.set_parameter("tolerance", 1e-4).successful
    assert harness.set_parameter("feature_tolerances", ["hole2=0.0002"]).successful
    header, response = inspect_image(render_image(1.0))
    assert (response.success, response.message) == (True, "passed")
    entries = {entry.name: entry for entry in harness.wait_for_message(inspections, header).status}
    values = get_values(entries["hole2.diameter"])
    assert len(entries) == 21 and abs(float(values["measured_mm"]) - 4) < 0.02
    assert (values["passed"], float(values["tolerance_mm"])) == ("1", 0.2)

    header, response = inspect_image(render_image(1.0, cuts=HOLES[1:]))
    assert (response.success, response.message) == (False, "failed: hole1 is missing")
    levels = [entry.level for entry in harness.wait_for_message(inspections, header).status]
    assert levels == [DiagnosticStatus.ERROR] * 3 + [DiagnosticStatus.OK] * 18

    def publish_and_find_overlay():
        harness.publish_and_wait(make_raw_image(render_image(), "mono8"))
        images = [image for image in debug_images if image.header == header]
        return any(
            has_color(image, FAILED_COLOR) and has_color(image, PASSED_COLOR) for image in images
        )

    harness.wait_until("the inspection on the debug image", publish_and_find_overlay)


def test_a_mapping_of_tolerances_stops_the_node(harness):
    ros_args = ["-p", "feature_tolerances.hole1:=0.001"]
    assert "not a mapping" in harness.get_startup_error("tracker_node", ros_args)

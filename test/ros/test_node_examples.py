"""~/add_sample and ~/add_negative, over DDS."""

import pytest
from example_helpers import BOX, RIGHT, WasherImages
from ros_harness import get_values, make_raw_image

from pixtrack_ros.vision.target_file import load_target


def test_examples_take_effect_at_once_and_are_saved_on_request(harness):
    images, path = WasherImages(), harness.directory / "washer.npz"

    def publish_until_state(state, render_image):
        def publish_and_check_state():
            status = harness.publish_and_wait(render_image())
            return status.state == state and status

        return harness.wait_until(state, publish_and_check_state)

    def get_refusal(service):
        response = harness.call_tracker_service(service)
        assert not response.success
        return response.message

    harness.start_tracker(initial_box=BOX, target_file=str(path))
    assert "next image" in get_refusal("add_sample")
    assert float(harness.publish_and_wait(images.render_nominal()).values["coverage"]) > 0.9
    assert "cannot be a negative" in get_refusal("add_negative")
    assert harness.call_tracker_service("save_target").success
    target_id = get_values(harness.wait_for_diagnostic("'saved': 'true'"))["target_id"]
    harness.publish_and_wait(make_raw_image(images.render_nominal(), "unknown"))
    assert "no current image" in get_refusal("add_sample")
    harness.publish_and_wait(images.render_nominal(None))
    assert "min_score" in get_refusal("add_sample")

    publish_until_state("lost", images.render_wide_bore)
    harness.diagnostics.clear()
    response = harness.call_tracker_service("add_sample")
    assert response.success and response.message.startswith("added a sample at (220.0, 140.0)")
    assert response.message.endswith("samples: 1") and not load_target(path)[0].samples
    assert get_values(harness.wait_for_diagnostic("'saved': 'false'"))["target_id"] == target_id
    for name, value in ("min_coverage", 0.8), ("shape_tolerance", 0.02):
        assert harness.set_parameter(name, value).successful
    status = publish_until_state("tracking", images.render_wide_bore)
    assert harness.get_center(status) == pytest.approx((RIGHT.x, RIGHT.y), abs=0.2)

    harness.publish_and_wait(images.render_marked(RIGHT))
    response = harness.call_tracker_service("add_negative")
    assert response.success and response.message.endswith("negatives: 1")
    status = publish_until_state("lost", lambda: images.render_marked(RIGHT))
    assert "add_negative" in status.values["reason"]
    assert harness.call_tracker_service("save_target").success
    target, _ = load_target(path)
    assert (len(target.samples), len(target.negatives)) == (1, 1)

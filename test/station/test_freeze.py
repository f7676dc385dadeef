"""Detection of a frozen camera, and of sensor noise."""

import cv2
import numpy as np
import pytest

from pixtrack_ros import Tracker
from pixtrack_ros.errors import RequestError
from pixtrack_ros.sim.parts import BACKGROUNDS, SHAPES
from pixtrack_ros.sim.rig import Layout, Placement, Rig
from pixtrack_ros.station.freeze import FreezeDetector
from pixtrack_ros.station.sensor_noise import has_sensor_noise
from pixtrack_ros.station.settings import StationSettings
from pixtrack_ros.station.station import Station
from pixtrack_ros.tracking.image.frame import Frame

PART = Placement(99.5, 99.5)


def measure_final_freeze_duration(images):
    """Return the freeze duration after five repeats of the last image, one second apart."""
    tracker, detector = Tracker(), FreezeDetector()
    tracker.init(images[0], (60, 60, 80, 80))
    for image in [*images, *5 * images[-1:]]:
        estimate = tracker.update(image)
        duration = detector.measure_freeze_duration(Frame(image), estimate, 1.0)
    assert estimate.state == "tracking"
    return duration


def render_motion(noise, speed, shape="plate"):
    rig = Rig(shape, noise=noise, size=(320, 200))
    return [rig.render(Layout(Placement(99.5 + speed * step, 99.5))) for step in range(8)]


@pytest.mark.parametrize(("noise", "speed"), [(0.3, 0), (2, 0.3)])
def test_a_noisy_camera_that_repeats_is_frozen(noise, speed):
    assert measure_final_freeze_duration(render_motion(noise, speed)) == 5


def test_a_freeze_is_detected_after_jpeg_compression():
    assert (
        measure_final_freeze_duration([compress_jpeg(image, 60) for image in render_motion(1, 0)])
        == 5
    )


@pytest.mark.parametrize(
    ("speed", "shape"),
    [(0.01, "wheel"), (0.1, "washer"), (0.4, "plate"), (1, "wheel"), (5, "plate")],
)
def test_a_noise_free_simulator_is_not_frozen(speed, shape):
    assert measure_final_freeze_duration(render_motion(0, speed, shape)) == 0


def test_global_motion_or_dimming_is_not_temporal_noise():
    texture = np.random.default_rng(0).integers(0, 255, (200, 320), np.uint8)
    texture[:, 200:] = 128  # Uniformly fine texture would be indistinguishable from noise.
    assert measure_final_freeze_duration([np.roll(texture, step, axis=1) for step in range(9)]) == 0
    assert (
        measure_final_freeze_duration(
            [cv2.convertScaleAbs(texture, alpha=1 - step / 50) for step in range(9)]
        )
        == 0
    )


def compress_jpeg(image, quality):
    return cv2.imdecode(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], -1)


def render_images(count, noise=2.0):
    rig = Rig("bracket", noise=noise, size=(320, 200))
    return [rig.render(Layout(PART)) for _ in range(count)]


def make_station(**overrides):
    values = {"initial_box": "60,60,80,80", "meters_per_pixel": 1e-4, "goal": "99.5,99.5"}
    return Station(StationSettings.from_values(values | overrides))


def measure_images(station, images, start=1.0, period=1 / 30):
    return [
        station.measure(Frame(image), start + index * period) for index, image in enumerate(images)
    ]


@pytest.mark.parametrize(("seed", "background"), list(enumerate(BACKGROUNDS)))
def test_sensor_noise_is_detected_in_one_image_at_any_bit_depth(seed, background):
    for noise in 0, 1, 5:
        image = Rig(SHAPES[seed], background, noise, seed, (320, 200)).render(Layout(PART))
        for pixels in image, image[..., 1], image.astype(np.uint16) * 16, image / np.float32(255):
            assert has_sensor_noise(Frame(pixels)) == (noise > 0)


@pytest.mark.parametrize("shape", ["bracket", "wheel"])
def test_a_noise_free_part_on_a_saturated_background_has_no_sensor_noise(shape):
    rig = Rig(shape, "plain", 0, size=(200, 200), part_size=150)
    gray = rig.render(Layout(PART))[..., 1]
    for background in 0, 255:
        assert not has_sensor_noise(Frame(np.where(gray == gray[0, 0], np.uint8(background), gray)))


def test_sensor_noise_is_detected_in_one_jpeg():
    (noisy,) = render_images(1, noise=1)
    noise_free = Rig("bracket", "plain", 0, size=(320, 200)).render(Layout(PART))
    for quality in 50, 80, 95:
        assert has_sensor_noise(Frame(compress_jpeg(noisy, quality)))
        assert not has_sensor_noise(Frame(compress_jpeg(noise_free, quality)))


@pytest.mark.parametrize(("shape", "value"), [((8, 8), 99), ((200, 200), 0), ((200, 200), 255)])
def test_a_tiny_or_saturated_image_has_no_sensor_noise(shape, value):
    assert not has_sensor_noise(Frame(np.full(shape, value, np.uint8)))


@pytest.mark.parametrize("is_jpeg", [False, True])
def test_a_camera_frozen_from_the_start_never_aligns(is_jpeg):
    station, (image,) = make_station(), render_images(1)
    image = compress_jpeg(image, 80) if is_jpeg else image
    first, *repeats = measure_images(station, 14 * [image])
    assert not first.is_repeated
    for repeat in repeats:
        assert repeat.is_repeated and not (repeat.aligned or repeat.is_frozen)
        assert repeat.offset.value.tolist() == first.offset.value.tolist()
    with pytest.raises(RequestError, match="camera has stalled"):
        station.teach_goal()
    stalled = measure_images(station, [image], start=2.0)[0]
    assert stalled.is_frozen and not (stalled.aligned or stalled.offset or stalled.observation)


def test_a_noise_free_simulator_at_rest_aligns():
    station = make_station()
    measurements = measure_images(station, render_images(12, noise=0))
    assert measurements[-1].aligned and not any(result.is_repeated for result in measurements)
    assert station.teach_goal().goal[:2] == pytest.approx((PART.x, PART.y), abs=0.01)


def test_duplicated_frames_do_not_reset_the_hold():
    station, images = make_station(), [image for image in render_images(10) for _ in range(2)]
    aligned_flags = [result.aligned for result in measure_images(station, images)]
    assert aligned_flags == 10 * [False] + 10 * [True]
    station.teach_goal()


@pytest.mark.parametrize("period", [0.05, 10.0])
def test_a_triggered_cameras_repeated_image_is_no_measurement(period):
    station, (frozen, new_image) = make_station(triggered=True), render_images(2)
    first, repeat = measure_images(station, [frozen, frozen], period=period)
    assert first.aligned and repeat.is_repeated and not repeat.aligned
    with pytest.raises(RequestError, match="camera has stalled"):
        station.teach_goal()
    assert measure_images(station, [new_image], start=20.0)[0].aligned


def test_a_repeat_is_detected_across_a_change_of_target(tmp_path):
    station, images = make_station(triggered=True), render_images(1)
    measure_images(station, images)
    station.save_product(path := str(tmp_path / "part.npz"))
    station.change_product(path)
    assert measure_images(station, images, start=2.0)[0].is_repeated
    station.reset()
    measure_images(station, images, start=3.0)
    station.change_product(path)
    assert measure_images(station, images, start=4.0)[0].is_repeated

import contextlib
import functools
import math
from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pixtrack_ros import Estimate, State, Tracker
from pixtrack_ros.errors import FileFormatError, GeometryError
from pixtrack_ros.sim.rig import DISTANCE, FOCAL_LENGTH, PART_WIDTH, Layout, Placement, Rig
from pixtrack_ros.sim.scenes import make_scene
from pixtrack_ros.station.settings import StationSettings
from pixtrack_ros.station.station import Station
from pixtrack_ros.tracking.box import make_centered_box
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.vision.camera import Camera
from pixtrack_ros.vision.metric_pose import UNMEASURED_VARIANCE, GeometrySettings, MetricPose
from pixtrack_ros.vision.pose_meter import make_pose_meter

SIZE = (640, 480)
K = (500.0, 0.0, 322.0, 0.0, 505.0, 236.0, 0.0, 0.0, 1.0)
P = (400.0, 0.0, 310.0, 0.0, 0.0, 400.0, 250.0, 0.0, 0.0, 0.0, 1.0, 0.0)
PINHOLE = Camera(SIZE, K, P)
BARREL = replace(PINHOLE, d=(-0.3, 0.1, 0.001, -0.002, 0.0))
LENSES = [
    BARREL,
    replace(PINHOLE, model="rational_polynomial", d=(0.2, 0.5, 1e-3, 5e-4, 0.1, 0.5, 0.4, 0.2)),
    replace(PINHOLE, model="equidistant", d=(-0.03, 0.01, 0.004, -0.002), k=(500, 1.5, *K[2:])),
]
GEOMETRY = GeometrySettings(teach_distance=0.5, size_tolerance=0.0)
TEMPLATE_BOX = make_centered_box(322, 236, 60, 60)
WIDE_ANGLE_BOX = make_centered_box(322, 236, 80, 80)


def make_estimate(u, v, warp=((1, 0), (0, 1))):
    scale = math.sqrt(np.linalg.det(warp))
    box = make_centered_box(u, v, 60 * scale, 60 * scale)
    covariance = np.diag([1e-4, 4e-4, 1e-8, 9e-8])
    return Estimate(State.TRACKING, box, scale, 0.0, 1.0, True, covariance, warp=np.array(warp))


def measure_pose(estimate, *arguments):
    return make_pose_meter(*arguments).measure_pose(estimate)[0]


def measure_pose_at(u, v, camera, geometry=GEOMETRY, size=SIZE):
    return measure_pose(
        make_estimate(u, v), make_centered_box(u, v, 20, 20), size, camera, geometry
    )


def project_points(camera, points):
    points, zero = np.array(points, float).reshape(-1, 1, 3), np.zeros(3)
    k, d = np.reshape(camera.k, (3, 3)).astype(float), np.array(camera.d)
    if camera.model == "equidistant":
        alpha = k[0, 1] / k[0, 0]
        return cv2.fisheye.projectPoints(points, zero, zero, k, d, alpha=alpha)[0][:, 0]
    return cv2.projectPoints(points, zero, zero, k, d)[0][:, 0]


@settings(max_examples=30)
@given(camera=st.sampled_from(LENSES), u=st.floats(0, 639), v=st.floats(0, 479))
def test_pose_lies_on_the_ray_through_the_center(camera, u, v):
    assert (
        math.dist(project_points(camera, measure_pose_at(u, v, camera).position)[0], (u, v)) < 0.005
    )


@settings(max_examples=30)
@given(
    camera=st.sampled_from(LENSES),
    x=st.floats(-0.25, 0.25),
    y=st.floats(-0.18, 0.18),
    z=st.floats(0.45, 0.7),
    angle=st.floats(-3, 3),
)
def test_depth_and_angle_are_independent_of_distortion(camera, x, y, z, angle):
    steps = np.linspace(-0.03, 0.03, 15)
    part = np.add.outer(steps, 1j * steps).ravel()

    def project_plane(points, depth):
        return project_points(camera, [(point.real, point.imag, depth) for point in points])

    before, after = (
        project_plane(part, 0.5),
        project_plane(part * np.exp(1j * angle) + complex(x, y), z),
    )
    dx, dy = (before - (322, 236)).T
    monomials = np.c_[dx, dy, np.ones(len(part)), dx**2, dx * dy, dy**2]
    fit = np.linalg.lstsq(monomials, after, rcond=None)[0]
    estimate = replace(make_estimate(*fit[2], fit[:2].T), bend=fit[3:].T)
    pose = measure_pose(estimate, TEMPLATE_BOX, SIZE, camera, GEOMETRY)
    assert pose.position[2] == pytest.approx(z, rel=0.002)
    assert pose.angle == pytest.approx(angle, abs=0.002)


@functools.cache
def compute_wide_angle_maps():
    """Return the `cv2.remap` maps from a 900x480 pinhole image to that of `BARREL`."""
    lens, rows, columns = BARREL.get_lens(SIZE), range(0, SIZE[1] + 1, 8), range(0, SIZE[0] + 1, 8)
    rays = (
        np.array([[lens.unproject(u + 3.5, v + 3.5) for u in columns] for v in rows]) * BARREL.k[0]
    )
    return [
        cv2.resize(plane.astype(np.float32), None, fx=8, fy=8)[: SIZE[1], : SIZE[0]].copy()
        for plane in (rays.real + 450, rays.imag + 240)
    ]


def render_wide_angle(rig, placement):
    return cv2.remap(rig.render(Layout(placement)), *compute_wide_angle_maps(), cv2.INTER_CUBIC)


@pytest.mark.parametrize("shape", ["wheel", "bracket"])
def test_depth_is_constant_across_a_wide_angle_lens(shape):
    rig, tracker = Rig(shape, "plain", size=(900, 480)), Tracker()
    box = tracker.init(render_wide_angle(rig, Placement(450, 240)), WIDE_ANGLE_BOX).box
    meter, depths = make_pose_meter(box, SIZE, BARREL, GEOMETRY), []
    for x in range(462, 720, 12):
        estimate = tracker.update(render_wide_angle(rig, Placement(x, 240)))
        assert abs(estimate.angle) < 0.01  # The wheel must not jump to an equivalent angle.
        poses = meter.measure_pose(estimate)[0], measure_pose(estimate, box, SIZE, BARREL, GEOMETRY)
        depths += [pose.position[2] for pose in poses]
    assert depths == pytest.approx([0.5] * len(depths), rel=0.005)


def test_first_view_through_a_wide_angle_lens_has_a_depth_within_its_covariance():
    rig, values = Rig("wheel", "plain", size=(900, 480)), {"teach_distance": 0.5, "triggered": True}
    values |= {"initial_box": WIDE_ANGLE_BOX, "size_tolerance": 0.0}
    station = Station(StationSettings.from_values(values))
    station.measure(Frame(render_wide_angle(rig, Placement(450, 240))), 0.0)
    # The wheel is nearly symmetric. At a wrong one of its angles, the misfit resembles a tilt.
    for x, y, angle in (546, 240, 1.26), (684, 334, -3.12), (680, 380, -3.05), (195, 305, -3.04):
        station.set_camera(None)  # Discards the earlier views.
        station.set_camera(BARREL)
        pose = station.measure(Frame(render_wide_angle(rig, Placement(x, y, 1, angle))), 0.0).pose
        assert abs(pose.position[2] - 0.5) < 3 * math.sqrt(pose.covariance[2, 2])


def test_tilt_is_not_mistaken_for_depth():
    scene, tracker = make_scene("tilt", frames=12, shape="bracket"), Tracker()
    camera = Camera(scene.rig.size, tuple(scene.rig.camera_matrix.ravel()))
    meter = make_pose_meter(scene.box, scene.rig.size, camera, GEOMETRY)
    for index, (image, stamp, _) in enumerate(scene):
        estimate = tracker.update(image, stamp) if index else tracker.init(image, scene.box, stamp)
        assert meter.measure_pose(estimate)[0].position[2] == pytest.approx(DISTANCE, rel=0.003)


@pytest.mark.parametrize(
    ("tilt_deg", "sigma_deg", "is_ambiguous", "expected_status", "expected_tilt_deg"),
    [
        (0, 0.9, False, "measured", 0),
        (0.5, 0.9, False, "measured", 0.5),
        (12, 3.9, False, "measured", 12),
        (40, 4.8, False, "measured", 40),
        (0, 1.1, False, "uncertain", 0),
        (0, 20, False, "uncertain", 0),
        (9, 3.1, False, "uncertain", 0),
        (12, 4.1, False, "uncertain", None),
        (40, 5.5, False, "uncertain", None),
        (3, 0.5, True, "ambiguous", None),
    ],
)
def test_pose_without_covariance_has_a_measured_tilt_or_none(
    tilt_deg, sigma_deg, is_ambiguous, expected_status, expected_tilt_deg
):
    covariance = np.diag(np.radians([0, 0, 0, 0.1, sigma_deg, 0.1]) ** 2)
    rotation = math.radians(tilt_deg), 0.0, 0.1
    pose = MetricPose((0.1, 0.2, 0.5), rotation, covariance, True, True, is_ambiguous)
    assert pose.tilt_status == expected_status
    published = pose.discard_uncertain_tilt()
    if expected_tilt_deg is None:
        assert published is None
    else:
        assert published.position == pose.position
        assert published.rotation == (math.radians(expected_tilt_deg), 0, 0.1)


def test_simulated_approach_is_measured_within_twenty_micrometers():
    scene, tracker, errors = make_scene("approach", frames=20), Tracker(), []
    camera = Camera(scene.rig.size, tuple(scene.rig.camera_matrix.ravel()))
    geometry = GeometrySettings(target_width=PART_WIDTH)
    for image, stamp, truth in scene:
        estimate = tracker.update(image, stamp) if errors else tracker.init(image, scene.box, stamp)
        ray = (np.array(truth.center) - scene.rig.camera_matrix[:2, 2]) / FOCAL_LENGTH
        pose = measure_pose(estimate, scene.box, scene.rig.size, camera, geometry)
        errors.append(pose.position - np.append(ray, 1) * DISTANCE / truth.scale)
    assert np.all(np.abs(errors).max(axis=0) < (20e-6, 20e-6, 0.2e-3))


def test_covariance_matches_the_numerical_jacobian():
    def measure_position(u, v, scale):
        estimate = make_estimate(u, v, scale * np.eye(2))
        return np.array(measure_pose(estimate, TEMPLATE_BOX, SIZE, PINHOLE, GEOMETRY).position)

    state, step = np.array([500.0, 100.0, 1.3]), 1e-5
    positions = np.array([measure_position(*state + step * axis) for axis in np.eye(3)])
    jacobian = (positions - measure_position(*state)).T / step
    estimate = make_estimate(500, 100, 1.3 * np.eye(2))
    known_normal = 0.0, 0.0, 1e-9
    pose = measure_pose(estimate, TEMPLATE_BOX, SIZE, PINHOLE, GEOMETRY, known_normal)
    covariance = pose.covariance
    expected = jacobian @ estimate.covariance[:3, :3] @ jacobian.T
    np.testing.assert_allclose(covariance[:3, :3], expected, rtol=1e-3)
    assert covariance.diagonal()[3:] == pytest.approx([*[UNMEASURED_VARIANCE] * 2, 9e-8], rel=1e-4)


def test_rectified_image_is_not_corrected_twice():
    pose = measure_pose_at(610, 450, BARREL, replace(GEOMETRY, rectified=True))
    assert pose.position == pytest.approx((0.375, 0.25, 0.5))


def test_rectified_stereo_image_follows_the_projection_of_camera_info():
    rotation = cv2.Rodrigues(np.array([0.02, -0.05, 0.03]))[0]
    projection = np.reshape(P, (3, 4)) + [[0, 0, 0, -400 * 0.06], [0] * 4, [0] * 4]
    camera = replace(BARREL, p=tuple(projection.ravel()), r=tuple(rotation.ravel()))
    rectified = replace(GEOMETRY, rectified=True)
    u, v, w = projection @ [*(rotation @ measure_pose_at(610, 450, camera, rectified).position), 1]
    assert (u / w, v / w) == pytest.approx((610, 450))
    with pytest.raises(GeometryError, match="not a rotation"):
        measure_pose_at(610, 450, replace(camera, r=(1.0,) * 9), rectified)


def test_roi_is_applied_before_binning():
    cropped = replace(BARREL, roi=(320, 200, 300, 240), binning=(2, 4))
    on_sensor = measure_pose_at(320 + 2 * 100 + 0.5, 200 + 4 * 30 + 1.5, BARREL)
    assert measure_pose_at(100, 30, cropped, size=(150, 60)).position == pytest.approx(
        on_sensor.position
    )


def test_telecentric_lens_needs_no_calibration_and_leaves_depth_unmeasured():
    pose = measure_pose_at(419.5, 189.5, None, GeometrySettings(meters_per_pixel=2e-5))
    assert pose.position == pytest.approx((0.002, -0.001, 0))
    assert not pose.depth_measured and pose.tilt_status == ""
    assert pose.discard_uncertain_tilt().position == pose.position
    assert pose.covariance.diagonal()[:3] == pytest.approx((4e-14, 16e-14, 1e3), rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("camera", "geometry", "cause"),
    [
        (PINHOLE, GeometrySettings(), "set target_width"),
        (None, GEOMETRY, "no calibration"),
        (replace(PINHOLE, k=(0.0,) * 9), GEOMETRY, "not calibrated"),
        (replace(PINHOLE, size=(1280, 960)), GEOMETRY, "1280x960.*640x480"),
        (replace(BARREL, model="omni"), GEOMETRY, "unknown distortion model 'omni'"),
        (replace(PINHOLE, d=(0.1,) * 12), GEOMETRY, "5 finite numbers"),
        (replace(PINHOLE, d=(-0.5, 0, 0, 0, 0)), GEOMETRY, "cannot be inverted"),
        # This model increases again past its fold, where a solver would find a wrong root.
        (replace(PINHOLE, d=(-0.9, 0.3, 0, 0, 0)), GEOMETRY, "cannot be inverted"),
    ],
)
def test_undetermined_pose_is_rejected_with_its_cause(camera, geometry, cause):
    with pytest.raises(GeometryError, match=cause):
        measure_pose_at(620, 460, camera, geometry)


@settings(max_examples=60)
@given(
    fx=st.floats() | st.floats(1, 2000),
    cx=st.floats() | st.floats(0, 640),
    d=st.lists(st.floats() | st.floats(-1, 1), max_size=8).map(tuple),
    model=st.sampled_from(["plumb_bob", "rational_polynomial", "equidistant", ""]),
    skew=st.just(0.0) | st.floats(),
    r=st.just(()) | st.lists(st.floats(), max_size=9).map(tuple),
    rectified=st.booleans(),
)
def test_any_calibration_gives_a_finite_pose_or_is_rejected(fx, cx, d, model, skew, r, rectified):
    camera = Camera(SIZE, (fx, skew, cx, *K[3:]), (fx, skew, cx, *P[3:]), model, d, r=r)
    geometry = GeometrySettings(target_width=0.05, rectified=rectified)
    with contextlib.suppress(GeometryError):
        pose = measure_pose(make_estimate(400, 300), TEMPLATE_BOX, SIZE, camera, geometry)
        assert np.isfinite([*pose.position, pose.angle, *pose.covariance.ravel()]).all()


@pytest.mark.parametrize("names", ["kpdr", "KPDR"])
def test_camera_info_of_ros_1_and_2_is_read(names):
    roi = SimpleNamespace(x_offset=0, y_offset=0, width=0, height=0, do_rectify=False)
    matrices = dict(zip(names, map(np.array, (K, P, BARREL.d, ())), strict=True))
    info = SimpleNamespace(width=640, height=480, binning_x=0, binning_y=0, roi=roi, **matrices)
    info.distortion_model = "plumb_bob"
    assert Camera.from_info(info) == BARREL


@pytest.mark.parametrize("model_key", ["distortion_model", "camera_model"])
def test_calibration_file_is_read(tmp_path, model_key):
    path = tmp_path / "camera.yaml"
    path.write_text(
        f"image_width: 640\nimage_height: 480\n{model_key}: equidistant\n"
        f"camera_matrix: {{data: {list(K)}}}\nprojection_matrix: {{data: {list(P)}}}\n"
        "distortion_coefficients: {data: [1e-2, 0., 0, 0]}\n"
    )
    assert Camera.from_yaml(path) == replace(PINHOLE, model="equidistant", d=(0.01, 0, 0, 0))
    path.write_text(path.read_text() + f"roi: {{x_offset: {10**400}}}")
    with pytest.raises(FileFormatError, match="uint32"):
        Camera.from_yaml(path)


@pytest.mark.parametrize(
    "text",
    [
        *("", "a: [", "image_width: 640", "image_width: wide", "roi: 3", "image_width: .inf"),
        *("a: !!bool x", "a: !!timestamp x", "a: !!float ''", "a: !!map x", "a: \0"),
        pytest.param("a: 0x" + "f" * 5000, id="long integer"),
    ],
)
def test_invalid_calibration_file_is_rejected_by_name(tmp_path, text):
    (tmp_path / "camera.yaml").write_text(text)
    with pytest.raises(FileFormatError, match="camera.yaml"):
        Camera.from_yaml(tmp_path / "camera.yaml")

"""Poses and offsets in six degrees of freedom, on the docking rig."""

import math

import numpy as np
import pytest

from pixtrack_ros.errors import RequestError
from pixtrack_ros.sim.dock import DOCK_DISTANCE, DockRig
from pixtrack_ros.sim.rig import DISTANCE, FOCAL_LENGTH, Layout, Placement, Rig
from pixtrack_ros.station.goal import AXES
from pixtrack_ros.station.settings import StationSettings
from pixtrack_ros.station.station import Station
from pixtrack_ros.tracking.box import get_box_center
from pixtrack_ros.tracking.image.frame import Frame
from pixtrack_ros.vision.camera import Camera

# Offsets from the dock, in meters and radians, which determine the taught plane's normal.
VIEWS = (0.06, 0.03, 0.2, 0.08, 0.03, 0.2), (-0.05, 0.02, 0.1, -0.05, 0.07, -0.3)


class Dock:
    def __init__(self, rig, **values):
        defaults = {"initial_box": rig.box, "teach_distance": DOCK_DISTANCE, "triggered": True}
        self.rig, self.station = rig, Station(StationSettings.from_values(defaults | values))
        self.station.set_camera(rig.camera)
        self.measure(np.zeros(6))

    def measure(self, offset):
        image = self.rig.render(self.rig.dock_position + offset[:3], offset[3:])
        return self.station.measure(Frame(image), 0.0)

    def compute_errors(self, offset):
        pose = self.measure(offset).pose
        return np.append(pose.position - self.rig.dock_position, pose.rotation) - offset, pose


def make_dock(distortion=-0.1, **values):
    dock = Dock(DockRig(dock_position=(0.04, 0, DOCK_DISTANCE), distortion=distortion), **values)
    for view in VIEWS:
        dock.measure(view)
    return dock


def get_sigmas(pose):
    return np.append(np.sqrt(pose.covariance.diagonal()[:3]), pose.rotation_sigma)


@pytest.mark.parametrize("distortion", [0.0, -0.25])
def test_random_poses_are_measured_within_their_covariance(distortion):
    dock, rng = make_dock(distortion, size_tolerance=0.0), np.random.default_rng(1)
    for _ in range(5):
        offset = rng.uniform((-0.07, -0.03, 0.1, -0.1, -0.1, -2), (0.02, 0.03, 0.6, 0.1, 0.1, 2))
        errors, pose = dock.compute_errors(offset)
        assert np.all(abs(errors) < (4e-5, 4e-5, 4e-4, 0.009, 0.009, 0.009))
        assert np.all(abs(errors) < 4 * get_sigmas(pose)) and max(pose.rotation_sigma) < 0.01
        assert pose.tilt_measured and not pose.is_ambiguous


def test_a_tilted_module_is_not_aligned_past_the_dock():
    rig = DockRig()
    dock = Dock(rig, goal=get_box_center(rig.box), aligned_axes="x,y,z", tolerance_z=3e-4)
    for view in VIEWS:
        dock.measure(view)
    past, docked = (dock.measure((0, 0, z, 0.105, 0, 0)) for z in (-1e-3, 0))
    assert docked.aligned and not past.aligned
    assert past.offset.value == pytest.approx((0, 0, -1e-3, 0.105, 0, 0), abs=1e-3)
    assert past.offset.value[2] == pytest.approx(-1e-3, abs=5e-5)


def test_two_tilts_that_fit_alike_are_reported_until_another_view_decides():
    dock = Dock(DockRig(), goal=(319.5, 239.5), aligned_axes=AXES)
    view = (0.03, 0.02, 0.5, -0.06, 0.04, 0)
    result, (errors, pose) = dock.measure(view), dock.compute_errors(view)
    assert pose.is_ambiguous and np.all(abs(errors) < 3 * get_sigmas(pose))
    assert result.offset.value[3:5].tolist() == [0, 0] and result.offset.sigma[3] == math.inf
    with pytest.raises(RequestError, match="two tilts"):
        dock.station.teach_goal()
    for other in VIEWS:
        dock.measure(other)
    assert dock.measure(view).offset.value[3:5] == pytest.approx(view[3:5], abs=0.007)


def test_a_tilted_goal_and_the_normal_are_saved_with_the_target(tmp_path):
    dock, goal = make_dock(), (-0.02, 0.01, 0.05, 0.06, -0.04, 0.5)
    dock.measure(goal)
    typed_goal = dock.station.teach_goal().format_response().split()[3]
    dock.station.save_product(path := str(tmp_path / "module.npz"))
    for restarted in (
        Dock(dock.rig, target_file=path, aligned_axes=AXES),
        make_dock(goal=typed_goal),
    ):
        result = restarted.measure(goal)
        assert result.aligned and abs(result.offset.value).max() < 1e-3
        assert max(result.pose.rotation_sigma) < 0.003
        assert abs(restarted.measure((*goal[:3], 0, 0, 0.5)).offset.value[3:5]).max() > 0.03


def test_max_tilt_limits_a_search():
    view = (0, 0, 0.1, 0.85, 0, 0)
    assert not (default := make_dock()).measure(view).pose
    dock = make_dock(max_tilt=0.9, goal=get_box_center(default.rig.box))
    assert dock.measure(view).offset.value == pytest.approx(view, abs=3e-3)
    assert dock.measure(view).offset.value[2] == pytest.approx(0.1, abs=4e-4)
    errors, _ = dock.compute_errors(view)
    assert np.all(abs(errors) < (1e-4, 1e-4, 5e-4, 0.003, 0.003, 0.003))


def test_a_module_that_appears_three_times_as_far_is_tracked_within_three_frames():
    dock = Dock(DockRig(), triggered=False)
    image = dock.rig.render((0.05, -0.03, 0.9), (0.07, 0.07, 0.2))
    results = [dock.station.measure(Frame(image), index / 30) for index in (1, 2, 3)]
    assert results[-1].pose.position == pytest.approx((0.05, -0.03, 0.9), abs=1e-3)


@pytest.mark.parametrize("is_planar", [False, True])
def test_an_oversized_piece_is_located_on_its_plane_or_is_uncertain(is_planar):
    rig, nominal = Rig("bracket", "plain"), Placement(455.5, 239.5)
    values = {"initial_box": rig.make_box(nominal), "goal": (nominal.x, nominal.y)}
    values |= {"teach_distance": DISTANCE, "planar": is_planar, "triggered": True}
    station = Station(StationSettings.from_values(values))
    station.set_camera(Camera(rig.size, tuple(rig.camera_matrix.ravel())))
    _, same, oversized = (
        station.measure(Frame(rig.render(Layout(Placement(nominal.x, nominal.y, scale)))), 0.0)
        for scale in (1, 1, 1.01)
    )
    errors = np.subtract(oversized.pose.position, (136 * DISTANCE / FOCAL_LENGTH, 0, DISTANCE))
    assert same.aligned and oversized.aligned == is_planar
    assert np.all(abs(errors) < (2e-5 if is_planar else 3 * get_sigmas(oversized.pose)[:3]))
    assert abs(oversized.offset.value[0]) < 3 * oversized.offset.sigma[0]
    assert ("planar" in oversized.problem) != is_planar


@pytest.mark.parametrize("is_planar", [False, True])
def test_a_part_that_turns_on_a_leaning_table_has_no_tilt_against_it(is_planar):
    lean = math.radians(20)
    dock = Dock(DockRig(lean=(lean, 0)), planar=is_planar)
    normal = np.array([0, -math.sin(lean), math.cos(lean)])
    for angle in 0.5, 1.0, 1.5:
        errors, pose = dock.compute_errors(np.append((0.02 * angle, 0, 0), angle * normal))
        assert np.all(abs(errors) < (3e-5, 3e-5, 3e-4, 0.009, 0.009, 0.002))
        assert math.hypot(*pose.lean) < 0.009


@pytest.mark.parametrize("lean_deg", [0, 2])
def test_an_untilted_part_keeps_its_pose_in_outputs_without_covariance(lean_deg):
    rig, taught = Rig("bracket"), Placement(319.5, 239.5)
    values = {"initial_box": rig.make_box(taught), "teach_distance": DISTANCE, "triggered": True}
    station = Station(StationSettings.from_values(values))
    station.set_camera(Camera(rig.size, tuple(rig.camera_matrix.ravel())))
    layouts = [
        Layout(placement, camera_tilt=math.radians(lean_deg))
        for placement in (taught, Placement(375, 175, 1, -2.7), Placement(130, 330, 1, 2.5))
    ]
    _, *poses = (station.measure(Frame(rig.render(layout)), 0.0).pose for layout in layouts)
    assert poses[0].tilt_status == "uncertain" and max(poses[0].rotation_sigma) > math.radians(1)
    assert poses[0].discard_uncertain_tilt().rotation == (0, 0, poses[0].angle)
    for pose in poses:
        published = pose.discard_uncertain_tilt()
        assert published.position == pose.position
        assert lean_deg or published.rotation == pose.rotation

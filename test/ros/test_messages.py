"""Rotation vectors in ROS messages."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from std_msgs.msg import Header

from pixtrack_ros.ros.common import messages


@pytest.mark.parametrize("rotation", [(0, 0, 0), (0, 0, -3), (0.1, -0.2, 2.5), (1e-9, 0, 0)])
def test_a_rotation_vector_is_read_back_from_either_sign_of_its_quaternion(rotation):
    vector = np.array([1, 2, 3, *rotation])
    pose = messages.make_pose_message(Header(), vector).pose
    quaternion = np.array([getattr(pose.orientation, name) for name in "xyzw"])
    assert quaternion == pytest.approx(Rotation.from_rotvec(rotation).as_quat())
    for sign in 1, -1:
        for name, value in zip("xyzw", (sign * quaternion).tolist(), strict=True):
            setattr(pose.orientation, name, value)
        assert messages.read_pose(pose) == pytest.approx(vector, abs=1e-14)
        assert (messages.read_pose(pose) == 0).tolist() == (vector == 0).tolist()
    pose.orientation.w = 2.0
    assert np.isnan(messages.read_pose(pose)[3:]).all()

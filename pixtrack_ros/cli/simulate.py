"""`pixtrack simulate`: writes a scene as a ROS 2 bag with camera info, and its ground truth."""

import sqlite3
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from pixtrack_ros.cli.progress import show_progress
from pixtrack_ros.offline.files import check_outputs
from pixtrack_ros.offline.outputs import table
from pixtrack_ros.offline.readers.bags import CAMERA_INFO_TYPE, IMAGE_TYPE
from pixtrack_ros.offline.readers.recording import require_package
from pixtrack_ros.sim.rig import PART_WIDTH, Placement, Rig
from pixtrack_ros.sim.scenes import Scene, make_scene

_IMAGE_TOPIC, _INFO_TOPIC = "/camera/image_raw", "/camera/camera_info"
_FRAME_ID = "camera_optical_frame"
_START_SECONDS = 1  # A stamp of zero means that the image is unstamped.


def run_command(args: Namespace) -> int:
    require_package("rosbags", "a bag")
    if args.output.exists():
        raise FileExistsError(f"{args.output} already exists: a bag needs a new directory")
    check_outputs([args.output], [])
    options = {name: getattr(args, name) for name in ("shape", "background", "noise", "seed")}
    scene = make_scene(args.scene, args.frames, size=args.size, **options)
    try:
        write_bag(scene, args.output, args.storage)
    except sqlite3.Error as error:
        raise OSError(f"cannot write {args.output}: {error}") from None
    box = ",".join(f"{value:g}" for value in scene.box)
    print(f"wrote {len(scene)} frames to {args.output}, and {args.output / 'truth.csv'}")
    print(f"track it with --box={box} --target-width {PART_WIDTH:g}")
    return 0


def write_bag(scene: Scene, directory: Path, storage: str = "mcap") -> None:
    from rosbags.rosbag2 import StoragePlugin, Writer
    from rosbags.typesys import Stores, get_typestore

    store = get_typestore(Stores.ROS2_HUMBLE)
    types: dict[str, Any] = store.types
    with (
        Writer(directory, version=8, storage_plugin=StoragePlugin[storage.upper()]) as bag,
        table.open_table(directory / "truth.csv") as truth_file,
        show_progress(scene, len(scene), "rendering") as frames,
    ):
        info_connection = bag.add_connection(_INFO_TOPIC, CAMERA_INFO_TYPE, typestore=store)
        image_connection = bag.add_connection(_IMAGE_TOPIC, IMAGE_TYPE, typestore=store)
        truth_writer = table.create_csv_writer(truth_file, table.TRUTH_COLUMNS)
        width, height = scene.rig.size
        for frame_index, (pixels, seconds, truth) in enumerate(frames):
            nanoseconds = round((_START_SECONDS + seconds) * 1e9)
            stamp = types["builtin_interfaces/msg/Time"](*divmod(nanoseconds, 10**9))
            header = types["std_msgs/msg/Header"](stamp, _FRAME_ID)
            info = _make_camera_info(types, header, scene.rig)
            image = types[IMAGE_TYPE](header, height, width, "bgr8", 0, 3 * width, pixels.ravel())
            bag.write(info_connection, nanoseconds, store.serialize_cdr(info, CAMERA_INFO_TYPE))
            bag.write(image_connection, nanoseconds, store.serialize_cdr(image, IMAGE_TYPE))
            box = scene.rig.make_box(Placement(*truth.center, truth.scale))
            truth_writer.writerow(
                table.format_truth_row(
                    frame_index,
                    nanoseconds / 1e9,
                    box,
                    truth.scale,
                    truth.angle,
                    truth.visible_fraction,
                )
            )


def _make_camera_info(types: dict[str, Any], header: Any, rig: Rig) -> Any:
    return types[CAMERA_INFO_TYPE](
        header=header,
        width=rig.size[0],
        height=rig.size[1],
        distortion_model="plumb_bob",
        d=np.zeros(5),
        k=rig.camera_matrix.ravel(),
        r=np.eye(3).ravel(),
        p=(rig.camera_matrix @ np.eye(3, 4)).ravel(),
        binning_x=0,
        binning_y=0,
        roi=types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False),
    )

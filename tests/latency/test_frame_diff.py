from contextlib import closing

import numpy as np

from appliance.common.boxes import Box
from appliance.latency.frame_code import write_frame_code
from appliance.latency.frame_diff import FrameDiffStore
from appliance.latency.video_mode import RigVideoMode

PLANE_SHAPE = RigVideoMode(640, 360).plane_shape
PICTURE_AREA = Box(100, 0, 640, 360)
SENT_PLANE = np.full(PLANE_SHAPE, 128, np.uint8)


def store_and_load_diff(directory, received_plane, tolerance):
    with closing(FrameDiffStore(directory, PLANE_SHAPE, PICTURE_AREA, tolerance)) as store:
        store.compare_frames(received_plane, SENT_PLANE)
        (diff,) = store
    return diff


def test_diff_excludes_the_frame_code_and_changes_within_the_tolerance(tmp_path):
    received_plane = SENT_PLANE.copy()
    write_frame_code(received_plane, 7)
    received_plane += 2
    received_plane[200, 100] += 1
    diff = store_and_load_diff(tmp_path, received_plane, tolerance=2)
    assert diff.indices.tolist() == [200 * 320 + 100]


def test_slight_change_of_every_pixel_is_counted_but_not_stored(tmp_path):
    received_plane = SENT_PLANE + 1
    received_plane[200, 100:110] = 255
    diff = store_and_load_diff(tmp_path, received_plane, tolerance=0)
    assert len(diff.indices) == 10
    assert 2 * (len(diff.indices) + diff.unstored_count) == PICTURE_AREA.area

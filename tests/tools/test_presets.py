import json

import cv2
import numpy as np
import pytest

from appliance.common.boxes import Box
from tools.datasets.stills import read_stills
from tools.presets.__main__ import main
from tools.presets.camera_paths import render_camera_path
from tools.training.samples import load_still


@pytest.fixture
def coco(tmp_path):
    image = np.full((300, 300, 3), (50, 60, 120), np.uint8)
    image[30:90, 30:90] = 255
    cv2.imwrite(str(tmp_path / "a.png"), image)
    annotations = [{"image_id": 1, "bbox": [30, 30, 60, 60]}]
    dataset = {"images": [{"id": 1, "file_name": "a.png"}], "annotations": annotations}
    (tmp_path / "set.json").write_text(json.dumps(dataset))
    return tmp_path / "set.json"


def test_labels_follow_the_polyp_into_and_out_of_the_window(coco):
    path = list(render_camera_path(load_still(read_stills(coco)[0]), np.random.default_rng(0)))
    assert (path[0][1], path[-1][1]) == ([], [])
    frame, (label,) = path[30]
    x, y, width, height = cv2.boundingRect((frame.planes[0][..., 1] > 130).view(np.uint8))
    assert label.compute_iou(Box(x, y, x + width, y + height)) > 0.85


def test_each_preset_gets_a_row_and_existing_output_is_kept(coco, tmp_path, capsys):
    arguments = [str(coco), "--count=1", f"--out={tmp_path / 'out'}"]
    assert main(arguments) == 0
    rows = capsys.readouterr().out.splitlines()[2:]
    assert [row.split("`")[1] for row in rows] == ["sensitive", "balanced", "quiet"]
    assert main(arguments) == 2

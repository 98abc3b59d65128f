import cv2
import numpy as np
import pytest

from tools.add_stills import main
from tools.datasets.stills import read_stills


def save_image(path, pixels):
    path.parent.mkdir(exist_ok=True)
    cv2.imwrite(str(path), pixels)


@pytest.fixture
def run_add_stills(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("images/a.png", "clean/a.png", "clean/b.png"):
        save_image(tmp_path / name, np.full((800, 1024, 3), (60, 80, 170), np.uint8))
    return lambda arguments: main(["set/train.json", *arguments.split()])


@pytest.mark.parametrize(
    ("name", "colour"), [("a.png", 1), ("a_mask.jpg", 255), ("a.jpeg", (0, 0, 255))]
)
def test_each_mask_component_becomes_a_box_on_the_downscaled_copy(
    run_add_stills, tmp_path, name, colour
):
    mask = np.zeros((800, 1024, 3), np.uint8)
    mask[96:304, 192:512] = mask[592:704, 800:896] = mask[10:14, 10:14] = colour
    save_image(tmp_path / "masks" / name, mask)
    assert run_add_stills("ours images --masks masks") == 0
    (still,) = read_stills(tmp_path / "set/train.json")
    expected = [[96, 48, 256, 152], [400, 296, 448, 352]]
    assert still.boxes_xyxy == pytest.approx(np.array(expected), abs=1)
    assert cv2.imread(str(still.path))[9, 9].tolist() == pytest.approx([60, 80, 170], abs=2)
    assert cv2.imread(str(still.mask), 0)[100, ::100].tolist() == [0, 255, 255, 0, 0, 0]


def test_directories_accumulate_and_adding_is_idempotent(run_add_stills, tmp_path):
    for arguments in ("one images --no-polyps", *["two clean --no-polyps --sequence s1"] * 2):
        assert run_add_stills(arguments) == 0
    stills = read_stills(tmp_path / "set/train.json")
    assert [(s.source, s.group) for s in stills] == [("one", "one/a"), *[("two", "two/s1")] * 2]
    assert not any(len(still.boxes_xyxy) for still in stills)


def test_missing_or_wrongly_sized_mask_is_rejected(run_add_stills, tmp_path, capsys):
    save_image(tmp_path / "masks/a.png", np.zeros((80, 100), np.uint8))
    assert run_add_stills("ours clean --masks masks") == 2
    assert "b.png has no mask" in capsys.readouterr().err
    assert run_add_stills("ours images --masks masks") == 2
    assert "not the size" in capsys.readouterr().err
    assert not (tmp_path / "set/train.json").exists()

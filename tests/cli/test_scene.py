import json

import pytest

from appliance.cli.main import run
from appliance.video.phantom import Phantom
from tools.datasets.images import write_image
from tools.room_frames import render_room_frames


@pytest.fixture
def image_directory(tmp_path):
    screen = Phantom(size_wh=(480, 360), format="RGB").render_frame(0).planes[0]
    write_image(tmp_path / "blank.png", screen * 0)
    write_image(tmp_path / "colon.png", screen)
    write_image(tmp_path / "monochrome.png", screen[..., 1])
    write_image(tmp_path / "room.jpg", render_room_frames(1, (320, 240), "RGB")[0].planes[0])
    return tmp_path


def test_json_has_one_item_per_image_of_a_directory(image_directory, capsys):
    assert run(["scene", str(image_directory), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["items"] == [
        {
            "path": str(image_directory / name),
            "in_body": in_body,
            "light_mode": light,
            "blank": blank,
        }
        for name, in_body, light, blank in [
            ("blank.png", False, "white", True),
            ("colon.png", True, "white", False),
            ("monochrome.png", True, "other", False),
            ("room.jpg", False, "white", False),
        ]
    ]


def test_unreadable_image_gives_status_2_after_the_other_results(image_directory, capsys):
    (image_directory / "damaged.png").write_text("not an image")
    assert run(["scene", str(image_directory)]) == 2
    output = capsys.readouterr()
    assert [line.rpartition(": ")[2] for line in output.out.splitlines()] == [
        "blank",
        "in the body, white light",
        "in the body, other light",
        "outside the body",
    ]
    assert output.err.count("\n") == 1
    assert "damaged.png" in output.err

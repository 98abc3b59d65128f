"""No command overwrites a file that is not its own unmodified output."""

import os
import shutil
from pathlib import Path

import cv2
import pytest

from appliance.common.errors import InputError
from appliance.common.output_files import OutputFormat, stage_output, write_output
from tests.support.bowel_images import create_bowel_image
from tests.support.scoring_data import write_markers_csv, write_truth_csv

TEST_FORMAT = OutputFormat("test", rb"^header\n")
USER_CONTENT = b"frame,lesion,x1,y1,x2,y2\n0,a,1,1,5,5\n"
SCORE = "score markers.csv --truth truth.csv"
OUTPUT_BY_COMMAND = {
    "detect image.png --model small --out out/a.csv": "a.csv",
    "detect image.png --model small --out out/a.mp4": "a.mp4",
    "cleansing image.png --frames out/a.csv": "a.csv",
    "cleansing image.png --plot out/a.png": "a.png",
    "cleansing-agreement grades.csv --report out/a.html": "a.html",
    f"{SCORE} --report out/a.html": "a.html",
    f"{SCORE} --csv out": "per_pair.csv",
    "tune journal --truth truth.csv --report out/a.html": "a.html",
    "read-markers screen.mp4 --out out/a.csv": "a.csv",
    "to-cvat markers.csv --out out/a.xml": "a.xml",
    "ctl save out/a.toml": "a.toml",
}


@pytest.fixture(autouse=True)
def _create_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    Path("out").mkdir()
    cv2.imwrite("image.png", create_bowel_image(0.2)[..., ::-1])
    write_markers_csv(tmp_path / "markers.csv", ".xx")
    write_truth_csv(tmp_path / "truth.csv", ".aa")


def read_outputs():
    return {path.name: path.read_bytes() for path in Path("out").iterdir()}


@pytest.mark.parametrize(("command", "name"), OUTPUT_BY_COMMAND.items())
def test_command_refuses_a_file_that_it_did_not_write(endowatch, command, name):
    Path("out", name).write_bytes(USER_CONTENT)
    assert endowatch(*command.split()).is_refusal(name)
    assert read_outputs() == {name: USER_CONTENT}


@pytest.mark.parametrize(
    "command", ["cleansing image.png --frames out/a.csv", f"{SCORE} --csv out"]
)
def test_command_recognises_its_output_without_the_digest_cache(endowatch, command):
    assert endowatch(*command.split()).exit_code == 0
    outputs = read_outputs()
    shutil.rmtree("cache")
    assert endowatch(*command.split()).exit_code == 0
    assert read_outputs() == outputs


def test_unmodified_output_is_replaced_and_edited_output_is_kept():
    path = Path("out/a.csv")
    write_output(path, "header\n1", TEST_FORMAT)
    write_output(path, "header\n2", TEST_FORMAT)
    assert read_outputs() == {"a.csv": b"header\n2"}
    path.write_text("header\ncorrected")
    write_output(path, "header\n3", TEST_FORMAT)
    assert read_outputs() == {"a.csv": b"header\n3", "a-earlier.csv": b"header\ncorrected"}


def test_output_of_another_command_is_refused():
    write_output(Path("out/a.csv"), "other", OutputFormat("other", rb"^other"))
    with pytest.raises(InputError, match="would overwrite"):
        write_output(Path("out/a.csv"), "header\n", TEST_FORMAT)


def test_target_of_a_symbolic_link_is_protected():
    Path("out/link.csv").symlink_to("../truth.csv")
    with pytest.raises(InputError, match="would overwrite"):
        write_output(Path("out/link.csv"), "header\n", TEST_FORMAT)


def test_file_that_appears_during_the_command_is_protected():
    path = Path("out/a.csv")
    with pytest.raises(InputError, match="would overwrite"), stage_output(path, TEST_FORMAT):
        path.write_bytes(USER_CONTENT)
    assert read_outputs() == {"a.csv": USER_CONTENT}


def test_named_pipe_is_written_and_not_replaced():
    os.mkfifo("out/pipe")
    with os.fdopen(os.open("out/pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        write_output(Path("out/pipe"), "header\n", TEST_FORMAT)
        assert pipe.read() == b"header\n"

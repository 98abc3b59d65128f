import csv
import json
import os
import subprocess
import sys

import cv2
import pytest

from appliance.cleansing.profile import load_profile
from appliance.common.time_parsing import SPREADSHEET_TIME_HINT
from tests.support.bowel_images import BILE_RGB, create_bowel_image, write_image, write_video

BLACK_IMAGE = create_bowel_image() * 0
STATISTICS_KEYS = [
    *("clean", "grade", "grade_name", "clean_range", "grade_range", "grade_shares"),
    *("frames", "judged", "not_judged"),
]


@pytest.fixture(scope="module")
def video_path(tmp_path_factory):
    """A video of two dirty seconds, one black second and three clean seconds."""
    images = [create_bowel_image(0.7)] * 2 + [BLACK_IMAGE] + [create_bowel_image()] * 3
    return write_video(tmp_path_factory.mktemp("video") / "case.mp4", *images)


@pytest.fixture
def run_grading(endowatch):
    """A function that runs `endowatch cleansing` successfully and returns its JSON document."""

    def run_command(*arguments):
        result = endowatch("cleansing", *arguments, "--json")
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    return run_command


def test_json_has_one_item_per_path(run_grading, video_path, tmp_path):
    dirty_path = write_image(tmp_path / "a.png", create_bowel_image(0.3))
    black_path = write_image(tmp_path / "b.JPG", BLACK_IMAGE)
    paths = [video_path, dirty_path, black_path, f"{tmp_path}/", dirty_path]
    items = run_grading(*paths)["items"]
    assert [item["path"] for item in items] == list(map(str, paths))
    assert [item["grade"] for item in items] == [3, 1, None, 1, 1]
    assert items[1]["clean"] == pytest.approx(0.7, abs=0.02)
    assert items[2]["clean"] is None
    assert [file["grade"] for file in items[3]["files"]] == [1, None]
    assert (items[0]["frames"], items[0]["not_judged"]) == (30, {"no bowel in view": 5})
    assert items[0]["grade_range"] == [0, 3]


def test_default_method_is_texture_if_the_profile_has_it(run_grading, tmp_path):
    path = write_image(tmp_path / "a.png", create_bowel_image())
    options = [(), ("--method", "svm"), ("--method", "index"), ("--profile", "capsule")]
    methods = [run_grading(path, *arguments)["method"] for arguments in options]
    assert methods == ["texture", "svm", "index", "svm"]


def test_texture_network_of_the_wrong_shape_is_rejected(endowatch, video_path, tmp_path):
    document = load_profile().model_dump(mode="json")
    document["texture"]["network"]["hidden_weights"][0].pop()
    profile_path = tmp_path / "profile.json"
    profile_path.write_text(json.dumps(document))
    result = endowatch("cleansing", video_path, "--profile", profile_path)
    assert result.is_refusal("hidden_weights", "15 values")


def test_json_has_the_documented_keys(run_grading, video_path):
    document = run_grading(video_path)
    assert list(document) == ["method", "profile", "thresholds", "items"]
    assert list(document["items"][0]) == ["path", *STATISTICS_KEYS, "problems"]
    document = run_grading(video_path, video_path, "--heads", "--segment", "right=0-1")
    assert list(document) == ["method", "profile", "thresholds", "items", "capsules", "heads"]
    assert list(document["items"][0]["segments"][0]) == ["name", *STATISTICS_KEYS]
    assert list(document["capsules"][0]) == ["paths", *STATISTICS_KEYS]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems require Unicode file names")
def test_file_name_that_is_not_utf_8_is_preserved_in_json(run_grading, tmp_path):
    path = write_image(tmp_path / os.fsdecode(b"c\xf4lon.png"), create_bowel_image())
    image_item, directory_item = run_grading(path, tmp_path)["items"]
    assert image_item["path"] == directory_item["files"][0]["path"] == str(path)


def test_from_and_to_limit_the_graded_frames(run_grading, video_path):
    (item,) = run_grading(video_path, "--from", "0,4", "--to", "0:02")["items"]
    assert (item["frames"], item["grade"]) == (8, 0)


def test_segment_options_and_segment_table_give_the_same_grades(run_grading, video_path, tmp_path):
    table_path = tmp_path / "segments.csv"
    table_path.write_text(
        "Video;Segment;Start;End\ncase;right;0;0:02\nother;x;0;1\ncase.mp4;left;5;\n"
    )
    (item,) = run_grading(video_path, "--segment", "right=0-0:02", "--segment", "left=5-")["items"]
    segment_grades = [(segment["name"], segment["grade"]) for segment in item["segments"]]
    assert segment_grades == [("right", 0), ("left", 3)]
    assert (item["frames"], item["grade"]) == (15, 0)
    assert run_grading(video_path, "--segments", table_path)["items"] == [item]


def test_end_time_that_a_spreadsheet_converted_is_rejected(endowatch, video_path, tmp_path):
    table_path = tmp_path / "segments.csv"
    table_path.write_text("segment,from,to\nright,0,00:04:00\nleft,4,5\n")
    result = endowatch("cleansing", video_path, "--segments", table_path)
    assert result.is_refusal("ends at 5.8 s", "right ends after that", SPREADSHEET_TIME_HINT)


def test_end_time_that_is_only_rounded_up_is_accepted(run_grading, video_path):
    assert run_grading(video_path, "--to", 7)["items"][0]["frames"] == 30


def test_heads_option_combines_and_compares_each_pair(run_grading, tmp_path):
    paths = [
        write_image(tmp_path / f"{index}.png", create_bowel_image(fraction, stool_rgb=BILE_RGB))
        for index, fraction in enumerate((0, 0, 0, 0.9))
    ]
    document = run_grading(*paths, "--heads", "--profile", "capsule", "--method", "index")
    assert (document["heads"]["exact"], document["heads"]["further_apart"]) == (0.5, 0.5)
    assert [capsule["frames"] for capsule in document["capsules"]] == [2, 2]


def test_output_options_write_images_plot_and_frame_table(endowatch, video_path, tmp_path):
    image_directory = tmp_path / "new/images"
    plot_path = tmp_path / "new/plot.svg"
    frames_path = tmp_path / "frames.csv"
    options = ("--pictures", image_directory, "--every", 2, "--plot", plot_path)
    assert "3 good" in endowatch("cleansing", video_path, *options, "--frames", frames_path).stdout
    first_path, *other_paths = sorted(image_directory.iterdir())
    assert [path.name for path in other_paths] == ["case-000010-dirty.png", "case-000020-dirty.png"]
    blue, _, red = cv2.imread(str(first_path))[:-30, 480:].transpose(2, 0, 1)
    assert (blue > red).mean() == pytest.approx(0.7, abs=0.03)
    assert "case.mp4" in plot_path.read_text()
    rows = list(csv.DictReader(frames_path.read_text().splitlines()))
    assert [row["grade"] for row in rows[::5]] == ["0", "0", "", "3", "3", "3"]


def test_unreadable_file_does_not_discard_other_results(endowatch, tmp_path):
    valid_path = write_image(tmp_path / "a.png", create_bowel_image())
    invalid_path = tmp_path / "b.mp4"
    invalid_path.write_text("no video")
    result = endowatch("cleansing", valid_path, invalid_path, "--json")
    assert result.is_refusal("b.mp4")
    assert "still image" not in result.stderr
    assert [item["grade"] for item in json.loads(result.stdout)["items"]] == [3, None]


@pytest.mark.parametrize(
    ("options", "expected_text"),
    [
        ("--from 1:75", "not a time"),
        ("--from 5 --to 2", "not after"),
        ("--from 60", "ends at 5.8 s"),
        ("--from 00:05:00", SPREADSHEET_TIME_HINT),
        ("--to 8", "ends after that, at 8 s"),
        ("--segment right", "NAME=FROM-TO"),
        ("--segment a=1-2 --to 3", "only one"),
        ("--heads", "pairs"),
        ("--area 0,0,900,900", "outside"),
        ("--area 1,2", "x1,y1,x2,y2"),
        ("--profile gastroscope", "not a cleansing profile"),
        ("--plot a.mp4", ".png"),
        ("missing.mp4", "no such file"),
    ],
)
def test_invalid_option_is_rejected_with_its_cause(endowatch, video_path, options, expected_text):
    assert endowatch("cleansing", video_path, *options.split()).is_refusal(expected_text)


def test_output_path_within_an_input_is_rejected(endowatch, tmp_path):
    image_path = write_image(tmp_path / "a.png", create_bowel_image())
    assert endowatch("cleansing", image_path, "--plot", image_path).is_refusal("input")
    assert endowatch("cleansing", tmp_path, "--pictures", tmp_path / "p").is_refusal("input")


def test_time_range_of_an_image_is_rejected(endowatch, tmp_path):
    image_path = write_image(tmp_path / "a.png", create_bowel_image())
    assert endowatch("cleansing", image_path, "--from", 3).is_refusal("not a video")


def test_grading_does_not_import_sklearn_scipy_or_matplotlib(tmp_path):
    script = (
        "import sys; from appliance.cli.main import run; assert not run(sys.argv[1:]);"
        "assert not {'sklearn', 'scipy', 'matplotlib'} & set(sys.modules)"
    )
    image_path = write_image(tmp_path / "a.png", create_bowel_image())
    subprocess.run([sys.executable, "-c", script, "cleansing", image_path], check=True)

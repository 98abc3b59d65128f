import json
import shutil
from itertools import combinations, cycle
from pathlib import Path

import cv2
import numpy as np
import pytest

torch = pytest.importorskip("torch", reason="needs the train extra")

from safetensors.torch import load_file, save_file

from appliance.detection.model_card import read_model_card
from appliance.video.file_sink import VideoWriter
from appliance.video.frame import Frame
from tests.support.appliance_harness import ApplianceHarness as RunningBox
from tools.datasets.stills import read_stills
from tools.own_model.__main__ import main
from tools.own_model.split import PARTITIONS
from tools.training.network import YoloV5
from tools.training.recipe import Recipe

WIDTH, HEIGHT, FRAMES, SIDE = 320, 200, 6, 40
PROCEDURES = ("exam-a", "exam-b", "exam-c")
POLYPS = {frame: (120 + 30 * frame, 20 * frame) for frame in (1, 2, 4)}  # left and top


def draw_screen(frame):
    """Return a red picture area beside text, with a yellow square if `frame` has a polyp."""
    pixels = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
    pixels[:, 100:] = np.linspace((40, 50, 120), (70, 90, 200), HEIGHT)[:, None]
    cv2.putText(pixels, "Name", (8, 30), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255))
    if frame in POLYPS:
        x, y = POLYPS[frame]
        pixels[y : y + SIDE, x : x + SIDE] = (40, 230, 250)
    return pixels


def write_file(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def write_images(pattern, first=0):
    names = [pattern.format(frame + first) for frame in range(FRAMES)]
    for frame, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(name, draw_screen(frame))
    return names


def write_recording(name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    writer = VideoWriter(Path(name), 25)
    for frame in range(FRAMES):
        writer.write(Frame("BGR", (draw_screen(frame),), frame, 40_000 * frame))
    writer.close()


def write_frame_csv(procedure):
    rows = {n: f"{n},1,{x},{y},{x + SIDE},{y + SIDE}" for n, (x, y) in POLYPS.items()}
    lines = (rows.get(n, f"{n},,,,,") for n in range(FRAMES))
    write_file(f"study/{procedure}.csv", "\n".join(["frame,lesion,x1,y1,x2,y2", *lines]))


def write_coco(path, names):
    boxes = [
        {"image_id": first + n, "bbox": [x, y, SIDE, SIDE]}
        for first in range(0, len(names), FRAMES)
        for n, (x, y) in POLYPS.items()
    ]
    image_entries = [{"id": n, "file_name": name} for n, name in enumerate(names)]
    write_file(path, json.dumps({"images": image_entries, "annotations": boxes}))


def write_yolo(pattern, first=0):
    for n, (x, y) in POLYPS.items():
        fractions = np.divide((x + SIDE / 2, y + SIDE / 2, SIDE, SIDE), (WIDTH, HEIGHT) * 2)
        write_file(pattern.format(n + first), "0 " + " ".join(map(str, fractions)))


def write_csv_and_recording(procedure):
    write_frame_csv(procedure)
    write_recording(f"study/{procedure}.mp4")


def write_csv_and_images(procedure):
    write_frame_csv(procedure)
    write_images(f"study/{procedure}/frame_{{:04}}.png")


def write_coco_and_recording(procedure):
    write_coco(f"study/{procedure}.json", [f"frame_{n}.png" for n in range(FRAMES)])
    write_recording(f"study/{procedure}.mp4")


def write_coco_and_images(procedure):
    names = write_images(f"study/{procedure}/images/frame_{{}}.png")
    write_coco(
        f"study/{procedure}/annotations/instances_default.json", [Path(n).name for n in names]
    )


def write_yolo_and_images(procedure):
    write_yolo(f"study/labels/{procedure}_{{}}.txt")
    write_images(f"study/images/{procedure}_{{}}.png")


def write_voc_and_images(procedure):
    write_images(f"study/{procedure}_frames/{procedure}_{{}}.png")
    box_xml = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    for n in range(FRAMES):
        boxes = [box_xml.format(x, y, x + SIDE, y + SIDE) for m, (x, y) in POLYPS.items() if m == n]
        objects = "".join(f"<object><bndbox>{item}</bndbox></object>" for item in boxes)
        write_file(
            f"study/{procedure}_annotations/{procedure}_{n}.xml",
            f"<annotation>{objects}</annotation>",
        )


def write_mot_and_images(procedure):
    write_images(f"study/{procedure}/img1/{{:06}}.png", first=1)
    rows = (f"{n + 1},1,{x},{y},{SIDE},{SIDE},1,1,1\n" for n, (x, y) in POLYPS.items())
    write_file(f"study/{procedure}/gt/gt.txt", "".join(rows))


def write_cvat_and_images(procedure):
    elements = []
    for n, name in enumerate(write_images(f"study/{procedure}/images/{{}}th.png")):
        boxes = (
            f'<box xtl="{x}" ytl="{y}" xbr="{x + SIDE}" ybr="{y + SIDE}"/>'
            for m, (x, y) in POLYPS.items()
            if m == n
        )
        elements.append(f'<image id="{n}" name="{Path(name).name}">{"".join(boxes)}</image>')
    write_file(
        f"study/{procedure}/annotations.xml", f"<annotations>{''.join(elements)}</annotations>"
    )


@pytest.fixture
def run_preparation(tmp_path, monkeypatch, capfd):
    """A function that runs --prepare-only, and returns the exit code and stderr."""
    monkeypatch.chdir(tmp_path)

    def run_main(arguments="study"):
        exit_code = main([*arguments.split(), "--out", "run", "--anew", "--prepare-only"])
        return exit_code, capfd.readouterr().err

    return run_main


def read_partitions():
    return [read_stills(Path(f"run/{partition}.json")) for partition in PARTITIONS]


def assert_cropped_with_boxes_on_the_squares():
    assert sorted(
        group for partition in read_partitions() for group in {s.group for s in partition}
    ) == list(PROCEDURES)
    for partition in read_partitions():
        assert sorted(len(still.boxes_xyxy) for still in partition) == [0, 0, 0, 1, 1, 1]
        for still in partition:
            image = cv2.imread(str(still.path))
            assert image.shape[:2] == pytest.approx((HEIGHT, WIDTH - 100), abs=3)
            x, y, width, height = cv2.boundingRect((image[..., 1] > 170).view(np.uint8))
            square = [x, y, x + width, y + height] if width else []
            assert still.boxes_xyxy.ravel().tolist() == pytest.approx(square, abs=2)


@pytest.mark.parametrize(
    "layout",
    [
        write_csv_and_recording,
        write_csv_and_images,
        write_coco_and_recording,
        write_coco_and_images,
        write_yolo_and_images,
        write_voc_and_images,
        write_mot_and_images,
        write_cvat_and_images,
    ],
)
def test_every_format_gives_the_same_cropped_frames(run_preparation, layout):
    for procedure in PROCEDURES:
        layout(procedure)
    assert run_preparation()[0] == 0
    assert_cropped_with_boxes_on_the_squares()


@pytest.mark.parametrize("pattern", ["{}/IMG-{{}}x.png", "images/{}_{{}}.png"])
def test_coco_stills_are_grouped_by_directory_or_name(run_preparation, pattern):
    write_coco(
        "all.json",
        [name for procedure in PROCEDURES for name in write_images(pattern.format(procedure))],
    )
    assert run_preparation("all.json")[0] == 0
    assert_cropped_with_boxes_on_the_squares()


def test_split_directories_of_a_labelling_tool_do_not_divide_a_procedure(run_preparation):
    names = [
        Path(name) for procedure in PROCEDURES for name in write_images(f"{procedure}_{{}}.png")
    ]
    for directory in ("train", "valid", "test"):
        Path(directory).mkdir()
    assignments = zip(names, cycle(("train", "valid", "test")))
    write_coco("all.json", [str(name.rename(directory / name)) for name, directory in assignments])
    assert run_preparation("all.json")[0] == 0
    assert_cropped_with_boxes_on_the_squares()


def test_screen_without_a_picture_area_is_excluded(run_preparation):
    for procedure in PROCEDURES:
        write_csv_and_images(procedure)
    assert run_preparation()[0] == 0
    dark = draw_screen(0)
    dark[:, 100:] = 0
    cv2.imwrite("study/exam-b/frame_0000.png", dark)
    assert "1 frames are excluded" in run_preparation()[1]
    assert len(list(Path("run/frames").glob("*.jpg"))) == len(PROCEDURES) * FRAMES - 1


def test_images_that_count_from_1_need_the_option(run_preparation):
    for procedure in PROCEDURES:
        write_frame_csv(procedure)
        write_images(f"elsewhere/{procedure}_{{}}.png", first=1)
    assert "--pictures" in run_preparation()[1]
    assert "--count-from 1" in run_preparation("study --pictures elsewhere")[1]
    assert run_preparation("study --pictures elsewhere --count-from 1")[0] == 0
    assert_cropped_with_boxes_on_the_squares()


def test_intervals_give_only_their_polyp_free_frames(run_preparation):
    for procedure in PROCEDURES:
        write_csv_and_recording(procedure)
    write_recording("study/exam-d.mp4")
    write_file("study/exam-d.csv", "lesion,from (frame),to (frame)\n1,1,4\n")
    assert "4 frames have a polyp with no box" in run_preparation()[1]
    assert [
        len(s.boxes_xyxy)
        for partition in read_partitions()
        for s in partition
        if s.group == "exam-d"
    ] == [0, 0]


def test_partitions_hold_whole_procedures_and_balanced_frame_counts(run_preparation):
    for number in range(11):
        write_yolo_and_images(f"exam{number}x")
    write_file("same.csv", "Video;Procedure\nexam0x;first\nEXAM7x.mp4;First\n")
    assert run_preparation("study --procedures same.csv --most-frames 12")[0] == 0
    groups = [{still.group.lower() for still in partition} for partition in read_partitions()]
    assert [len(item) for item in groups] == [6, 2, 2]
    assert not any(a & b for a, b in combinations(groups, 2))
    assert [len(partition) for partition in read_partitions()] == [12, 4, 4]


def test_two_spellings_of_a_procedure_count_as_one(run_preparation):
    for procedure in (*PROCEDURES, "exam-d"):
        write_csv_and_images(procedure)
    write_file("same.csv", "video,procedure\nexam-a,Étude\nexam-b,ÉTUDE.\n")
    assert run_preparation("study --procedures same.csv")[0] == 0
    assert {still.group for partition in read_partitions() for still in partition} == {
        "Étude",
        "exam-c",
        "exam-d",
    }


def test_too_few_procedures_are_refused_before_anything_is_written(run_preparation):
    for procedure in PROCEDURES:
        write_csv_and_images(procedure)
    write_file("same.csv", "video,procedure\nexam-a,one\nexam-b,one\n")
    exit_code, message = run_preparation("study --procedures same.csv")
    assert (exit_code, message.count("\n")) == (2, 1)
    assert "too few procedures have a box on a polyp: exam-c, one" in message
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("row", "expected_text"),
    [("9,,,,,", "has only 6 frames"), ("5,1,900,20,990,90", "another resolution")],
)
def test_labels_of_another_recording_are_refused(run_preparation, row, expected_text):
    for procedure in PROCEDURES:
        write_csv_and_recording(procedure)
    write_file("study/exam-b.csv", Path("study/exam-b.csv").read_text().replace("5,,,,,", row))
    exit_code, message = run_preparation()
    assert exit_code == 2
    assert expected_text in message


def test_non_empty_output_directory_is_not_modified(run_preparation):
    for procedure in PROCEDURES:
        write_csv_and_images(procedure)
    write_file("run/train.json", "mine")
    assert "not empty" in run_preparation()[1]
    assert Path("run/train.json").read_text() == "mine"
    shutil.rmtree("run")
    assert run_preparation()[0] == 0
    write_file("run/weights/checkpoint.pt", "")
    write_csv_and_images("exam-d")
    assert "different data" in run_preparation()[1]


def test_fine_tuning_resumes_and_exports_a_model_that_ctl_installs(
    gstreamer, tmp_path, monkeypatch, capfd
):
    monkeypatch.chdir(tmp_path)
    for procedure in PROCEDURES:
        write_csv_and_recording(procedure)
    recipe = Recipe(train="", val="", backbone="yolov5n", size=64)
    start = YoloV5("yolov5n").state_dict()
    save_file(start, "tiny.safetensors", {"recipe": recipe.model_dump_json()})
    arguments = "study --out run --start tiny.safetensors --minutes 0.01"
    arguments += " --set batch=2 --set checks=1 --set threads=1"

    def interrupt_export(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("tools.export.export_models", interrupt_export)
        with pytest.raises(KeyboardInterrupt):
            main(arguments.split())
    modification_times = {path: path.stat().st_mtime_ns for path in Path("run").glob("*/*")}
    assert main(arguments.split()) == 0
    assert {path: path.stat().st_mtime_ns for path in modification_times} == modification_times

    tuned = load_file("run/weights/best.safetensors")
    assert 0 < max((tuned[n] - w).abs().max() for n, w in start.items() if w.ndim == 4) < 0.05
    card, page = read_model_card(Path("run/polyps.onnx")), Path("run/comparison.md").read_text()
    assert (card.size, card.sha256 in page) == (64, True)
    assert "| held-out | 1 | 3 | 3 |" in page
    assert "The new model is" in capfd.readouterr().out

    (directory := tmp_path / "box").mkdir()
    appliance = RunningBox(directory)
    try:
        appliance.run_ctl("model", tmp_path / "run/polyps.onnx", "--sha256", card.sha256)
        appliance.wait_for_status(
            lambda exit_code: (
                appliance.run_ctl("procedure", "end") and exit_code["model"] == card.sha256
            )
        )
    finally:
        appliance.close()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--start study/exam-a.csv", "is not a weights file"),
        ("--set backbone=yolov5n", "specify --anew"),
        ("--anew --set backbone=yolo9", "neither yolov5n nor"),
        ("--anew --set seed=1", "cannot change seed"),
        ("--anew --current none.onnx", "none.onnx is not a file"),
    ],
)
def test_bad_options_are_refused_before_any_training(run_preparation, capfd, arguments, cause):
    for procedure in PROCEDURES:
        write_csv_and_images(procedure)
    assert main(f"study --out run {arguments}".split()) == 2
    assert cause in capfd.readouterr().err
    assert not Path("run/weights").exists()

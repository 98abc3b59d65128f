"""The `score` command on studies, journals and bundles, and its output files."""

import base64
import csv
import re
import sqlite3
import subprocess
import sys
import zipfile
from contextlib import closing
from xml.etree import ElementTree

import pytest

from tests.support.scoring_data import (
    LESION_BOX,
    create_detection_steps,
    format_csv_row,
    get_confusion_counts,
    run_score,
    write_journal,
    write_markers_csv,
    write_text_file,
    write_truth_csv,
)
from tests.support.screen_recordings import generate_mucosa_images, write_video

VIDEOS = {  # the patterns of the truth, a fast system and a slow system
    "clips/one": ("..aaaaaa..", "o.xxxxxx..", ".....xxx.."),
    "clips/two": ("aaaa......", ".xoo......", ".........."),
    "procedures/three": (".aaaa.bbbb", ".o.......x", "..x...x..."),
}


@pytest.fixture
def study_arguments(tmp_path):
    for video, (truth, fast, slow) in VIDEOS.items():
        name = video.partition("/")[2]
        write_truth_csv(tmp_path / "study" / f"{video}.csv", truth)
        write_markers_csv(tmp_path / "fast" / name / "markers.csv", fast)
        write_markers_csv(tmp_path / "slow" / f"{name.upper()}.csv", slow)
    return tmp_path / "fast", tmp_path / "slow", "--truth", tmp_path / "study"


@pytest.fixture
def truth_option(tmp_path):
    return "--truth", write_truth_csv(tmp_path / "clip.csv", "." * 5 + "a" * 15 + "." * 20)


def test_each_set_has_its_own_rule_and_pooled_and_mean_rates(endowatch, study_arguments):
    fast, slow = run_score(endowatch, *study_arguments)["systems"]
    clips, procedures = fast["sets"]["clips"], fast["sets"]["procedures"]
    assert (fast["name"], slow["name"]) == ("fast", "slow")
    assert (clips["rule"], get_confusion_counts(clips)) == ("overlap", (7, 1, 9, 3))
    assert (procedures["rule"], get_confusion_counts(procedures)) == ("any-box", (2, 0, 2, 6))
    assert (clips["pooled"]["sensitivity"], clips["mean_over_videos"]["sensitivity"]) == (
        0.7,
        0.625,
    )
    assert clips["intervals_95"]["pooled"]["sensitivity"] == [0.25, 1]
    assert slow["sets"]["clips"]["mean_over_videos"]["precision"] == 1


def test_systems_are_compared_per_lesion(endowatch, study_arguments):
    document = run_score(endowatch, *study_arguments)
    (pair,) = document["comparisons"]
    assert (pair["a_first"], pair["b_first"], pair["missed_by_b_only"]) == (3, 1, 1)
    assert (pair["a_first_share"], pair["wilcoxon"]["pairs"]) == (0.75, 4)
    assert pair["sets"]["clips"]["wilcoxon"]["p_exact"] == 0.5
    assert document["fdt_caveat"] is None


def test_mixed_kinds_give_a_caveat_beside_fdt(endowatch, study_arguments, tmp_path):
    result = endowatch(
        "score", *study_arguments, "--kind", "slow=screen", "--report", tmp_path / "r.html"
    )
    for text in (result.stdout, (tmp_path / "r.html").read_text(encoding="utf-8")):
        assert "not measured alike (debounced offline, seen on screen)" in text.partition("FDT")[2]
        assert "not measured alike" in text.partition("Which system is first")[2]


def test_manifest_supplies_sets_frame_rates_and_frame_counts(endowatch, tmp_path):
    write_text_file(tmp_path / "study" / "typed.csv", "Video;Lesion;From;To\nb;p;2;5\nc;;;\n")
    write_truth_csv(tmp_path / "study" / "labels" / "first.csv", "..aa")
    rows = "a.mp4,Clips,labels\\first.csv,10,\nb,procedures,typed.csv,20,8\n"
    rows += "c,procedures,typed.csv,20,5"
    write_text_file(tmp_path / "study" / "study.csv", "video,set,truth,fps,frames\n" + rows)
    markers = write_text_file(
        tmp_path / "m.csv",
        "video,frame,x1,y1,x2,y2\n"
        + format_csv_row("a", 3, *LESION_BOX)
        + format_csv_row("b", 3, *LESION_BOX),
    )
    document = run_score(endowatch, markers, "--truth", tmp_path / "study")
    videos = [
        (video["set"], video["frames"], video["fdt_ms"]["median"])
        for video in document["systems"][0]["per_video"]
    ]
    assert videos == [("clips", 4, 100), ("procedures", 8, 50), ("procedures", 5, None)]
    assert any("does not mention c" in note for note in document["notes"])


def test_lesions_are_grouped_by_every_table_column(endowatch, study_arguments, tmp_path):
    table = "Video;Polyp;Size (mm);Paris\none;A;4,5;IIa\ntwo.mp4;a;12 mm;iia\nthree;a;5;Ip\n"
    document = run_score(
        endowatch, *study_arguments, "--lesions", write_text_file(tmp_path / "table.csv", table)
    )
    found = {
        column: {value: item["lesions"]["found"] for value, item in values.items()}
        for column, values in document["systems"][1]["by"].items()
    }
    assert found == {
        "Size (mm)": {"up to 5 mm": 2, "10 mm or more": 0, "not stated": 1},
        "Size (mm), ENDOTEST groups": {
            "under 5 mm": 1,
            "5 to 10 mm": 1,
            "over 10 mm": 0,
            "not stated": 1,
        },
        "Paris": {"IIa": 1, "Ip": 1, "not stated": 1},
    }
    assert document["comparisons"][0]["by"]["Paris"]["IIa"]["a_first"] == 2
    assert "no row for 1 of 4 lesions" in document["notes"][0]
    write_text_file(tmp_path / "table.csv", "lesion,size\na,3\n")
    assert endowatch("score", *study_arguments, "--lesions", tmp_path / "table.csv").is_refusal(
        "video column"
    )


def test_video_without_labels_or_markers_is_rejected(endowatch, study_arguments, tmp_path):
    extra = write_markers_csv(tmp_path / "slow" / "four.csv", "x")
    assert endowatch("score", *study_arguments).is_refusal("four", "no labels")
    assert endowatch("score", *study_arguments, "--labelled-only").exit_code == 0
    extra.unlink()
    video = write_text_file(tmp_path / "study" / "clips" / "five.mp4", "")
    assert endowatch("score", *study_arguments).is_refusal("five.mp4 has no labels")
    video.unlink()
    (tmp_path / "slow" / "TWO.csv").unlink()
    assert endowatch("score", *study_arguments).is_refusal(
        "no markers for two", "only the header row"
    )
    write_markers_csv(tmp_path / "slow" / "two" / "markers.csv", "")
    assert endowatch("score", *study_arguments).exit_code == 0


def test_markers_beyond_the_labelled_frames_are_rejected(endowatch, truth_option, tmp_path):
    markers = write_markers_csv(tmp_path / "m.csv", "." * 39 + "xx")
    assert endowatch("score", markers, *truth_option).is_refusal("frame 40", "beyond", "0 to 39")
    assert (
        get_confusion_counts(
            run_score(endowatch, markers, *truth_option, "--labelled-only")["systems"][0]
        )[1]
        == 1
    )


def test_markers_on_unlabelled_frames_give_a_warning(endowatch, tmp_path):
    truth = write_truth_csv(tmp_path / "t.csv", "aa   aa")
    result = endowatch("score", write_markers_csv(tmp_path / "m.csv", "xxxx"), "--truth", truth)
    assert "2 markers are excluded" in result.stderr


def test_frame_rate_priority_is_timestamps_then_option_then_video(
    endowatch, truth_option, tmp_path
):
    def get_median_fdt(markers, *options):
        return run_score(endowatch, markers, *truth_option, *options)["systems"][0]["fdt_ms"][
            "median"
        ]

    with_timestamps, without_timestamps = (
        write_markers_csv(tmp_path / f"{fps}.csv", "." * 9 + "x", fps) for fps in (50, None)
    )
    assert get_median_fdt(with_timestamps) == get_median_fdt(with_timestamps, "--fps", 10) == 80
    assert (
        "differ from the specified frame rate"
        in endowatch("score", with_timestamps, *truth_option, "--fps", 10).stderr
    )
    assert endowatch("score", without_timestamps, *truth_option).is_refusal("frame rate", "--fps")
    write_video(tmp_path / "clip.mp4", generate_mucosa_images(40), fps=20)
    assert (
        get_median_fdt(without_timestamps),
        get_median_fdt(without_timestamps, "--fps", 10),
    ) == (200, 400)
    assert get_median_fdt(write_markers_csv(tmp_path / "none.csv", "")) is None


def test_variable_timestamps_are_used(endowatch, truth_option, tmp_path):
    rows = (
        format_csv_row(5, 200, 0, 0, 9, 9)
        + format_csv_row(6, 700, *LESION_BOX)
        + format_csv_row(7, 740, *LESION_BOX)
    )
    markers = write_text_file(tmp_path / "m.csv", "frame,time_ms,x1,y1,x2,y2\n" + rows)
    assert run_score(endowatch, markers, *truth_option)["systems"][0]["fdt_ms"]["median"] == 500
    write_text_file(markers, markers.read_text() + format_csv_row(8, 100, *LESION_BOX))
    assert endowatch("score", markers, *truth_option).is_refusal("row 5", "time_ms")


@pytest.mark.parametrize("fps", ["0", "-25", "nan", "1e9"])
def test_fps_out_of_range_is_rejected(endowatch, truth_option, tmp_path, fps):
    assert endowatch(
        "score", write_markers_csv(tmp_path / "m.csv", ""), *truth_option, "--fps", fps
    ).is_refusal("--fps")


def test_systems_with_different_frame_rates_are_rejected(endowatch, truth_option, tmp_path):
    files = (write_markers_csv(tmp_path / f"{fps}.csv", ".....xxxxx", fps) for fps in (25, 50))
    assert endowatch("score", *files, *truth_option).is_refusal("different times")


def test_resolution_mismatch_is_rejected(endowatch, truth_option, tmp_path):
    journal = write_journal(tmp_path / "journal", create_detection_steps([0] * 40))
    assert endowatch("score", journal, *truth_option, "--resolution", "1920x1080").is_refusal(
        "640×480", "1920×1080"
    )
    write_video(tmp_path / "clip.mp4", generate_mucosa_images(2))
    assert endowatch(
        "score", write_markers_csv(tmp_path / "m.csv", ".o"), *truth_option
    ).is_refusal("resolution", "320×240")
    normalized = write_text_file(tmp_path / "m.csv", "frame,x1,y1,x2,y2\n6,0.1,0.1,0.5,0.5\n")
    assert endowatch("score", normalized, *truth_option).is_refusal("from 0 to 1")


def test_high_stray_marker_fraction_gives_a_warning(endowatch, tmp_path):
    truth = write_truth_csv(tmp_path / "t.csv", "a" * 30)
    assert (
        "resolution"
        in endowatch(
            "score", write_markers_csv(tmp_path / "m.csv", "o" * 30), "--truth", truth
        ).stderr
    )


# The detection in frame 1 is the lesion's first evidence, and a score of 0.2 retains its marker.
SCORES = [0, 0.9, 0, 0, 0] + [0.9] * 15 + [0.2] * 20


def test_journal_is_scored_as_displayed_and_raw(endowatch, truth_option, tmp_path):
    journal = write_journal(tmp_path / "appliance", create_detection_steps(SCORES))
    displayed, raw = run_score(endowatch, journal, *truth_option, "--raw")["systems"]
    assert (displayed["kind"], get_confusion_counts(displayed), displayed["fdt_ms"]["median"]) == (
        "debounced offline",
        (14, 20, 5, 1),
        40,
    )
    assert (raw["name"], raw["kind"], get_confusion_counts(raw)) == (
        "appliance (raw)",
        "raw",
        (15, 1, 24, 0),
    )
    with_lower_threshold = run_score(
        endowatch, journal, *truth_option, "--raw", "--min-score", 0.1
    )["systems"]
    assert [get_confusion_counts(system)[1] for system in with_lower_threshold] == [20, 21]


def test_unanalysed_frames_have_no_outcome(endowatch, truth_option, tmp_path):
    steps = [
        item if frame % 2 else [] for frame, item in enumerate(create_detection_steps(SCORES[:30]))
    ]
    document = run_score(
        endowatch, write_journal(tmp_path / "appliance", steps), *truth_option, "--raw"
    )
    displayed, raw = document["systems"]
    assert (displayed["frames"], displayed["not_analysed"]) == (30, 10)
    assert (get_confusion_counts(raw), raw["not_analysed"], raw["blinks"]["count"]) == (
        (8, 1, 6, 0),
        25,
        0,
    )
    assert any("10 of 40 labelled frames were not analysed" in note for note in document["notes"])


def test_frames_with_detection_off_are_misses_with_a_warning(endowatch, truth_option, tmp_path):
    steps = [None] * 10 + create_detection_steps(SCORES)[10:]
    document = run_score(endowatch, write_journal(tmp_path / "appliance", steps), *truth_option)
    assert get_confusion_counts(document["systems"][0])[3] == 7
    assert "off or paused on 10 frames" in document["notes"][0]


def test_live_procedure_in_a_bundle_counts_frames_from_its_start(endowatch, truth_option, tmp_path):
    write_journal(tmp_path / "journal", create_detection_steps([0] * 40), mode="live")
    journal = write_journal(
        tmp_path / "journal", create_detection_steps(SCORES), mode="live", first_frame=9000
    )
    bundle = tmp_path / "bundle.zip"
    assert endowatch("export", journal, "--out", bundle).exit_code == 0
    assert endowatch("score", bundle, *truth_option).is_refusal("--procedure")
    assert endowatch("score", bundle, *truth_option, "--procedure", 3).is_refusal("it has 1, 2")
    (system,) = run_score(endowatch, bundle, *truth_option, "--procedure", 2)["systems"]
    assert (system["kind"], get_confusion_counts(system)) == ("seen on screen", (14, 20, 5, 1))
    bundle.write_bytes(bundle.read_bytes()[:-200])
    assert endowatch("score", bundle, *truth_option).is_refusal("truncated")


@pytest.mark.parametrize(
    ("edit", "message"),
    [("replace journal", "procedure-000001.sqlite was edited"), ("remove manifest", "manifest")],
)
def test_bundle_that_fails_verification_is_rejected(
    endowatch, truth_option, tmp_path, edit, message
):
    journal = write_journal(tmp_path / "journal", create_detection_steps([0] * 40))
    bundle = tmp_path / "bundle.zip"
    assert endowatch("export", journal, "--out", bundle).exit_code == 0
    assert endowatch("score", bundle, *truth_option).exit_code == 0
    with zipfile.ZipFile(bundle) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    if edit == "replace journal":  # with one whose own hash chain is intact
        other = write_journal(tmp_path / "other", create_detection_steps(SCORES))
        file_name = "procedure-000001.sqlite"
        members[f"journal/{file_name}"] = (other / file_name).read_bytes()
    else:
        members = {name: content for name, content in members.items() if name.endswith(".sqlite")}
    with zipfile.ZipFile(bundle, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    assert endowatch("score", bundle, *truth_option).is_refusal("bundle.zip", message)


def test_edited_journal_is_rejected(endowatch, truth_option, tmp_path):
    file = (
        write_journal(tmp_path / "appliance", create_detection_steps(SCORES))
        / "procedure-000001.sqlite"
    )
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("DELETE FROM records WHERE sequence = 4")
    assert endowatch("score", file, *truth_option).is_refusal("record 4")


def test_names_are_escaped_in_the_report_and_in_csv_files(endowatch, tmp_path):
    name = "=1+1<script>$\\x$[/b]&病"
    truth = write_text_file(
        tmp_path / "t.csv",
        "video,frame,lesion\n" + format_csv_row(name, 0, name) + format_csv_row(name, 1),
    )
    table = write_text_file(
        tmp_path / "l.csv", format_csv_row("lesion", name) + format_csv_row(name, name)
    )
    system = f"@<script>={write_markers_csv(tmp_path / 'm.csv', '.x')}"
    outputs = "--report", tmp_path / "r.html", "--csv", tmp_path / "tables"
    result = endowatch("score", system, system, "--truth", truth, "--lesions", table, *outputs)
    assert (result.exit_code, name in result.stdout) == (0, True)
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    (source,) = re.findall(r'(?:src|href)="([^"]*)"', page)
    plot = ElementTree.fromstring(
        base64.b64decode(source.removeprefix("data:image/svg+xml;base64,"))
    )
    assert "=1+1<script>$" in "".join(plot.itertext())
    tables = [
        csv.reader(path.read_text("utf-8-sig").splitlines())
        for path in (tmp_path / "tables").iterdir()
    ]
    cells = [cell for rows in tables for row in rows for cell in row]
    assert f"'{name}" in cells
    assert not [cell for cell in cells if cell.startswith(("=", "@"))]


def test_csv_tables_contain_the_metrics(endowatch, study_arguments, tmp_path):
    endowatch("score", *study_arguments, "--csv", tmp_path / "tables")
    text = (tmp_path / "tables" / "per_system.csv").read_text("utf-8-sig")
    rows = {(row["system"], row["set"]): row for row in csv.DictReader(text.splitlines())}
    assert rows["fast", "clips"]["pooled.sensitivity"] == "0.7"
    assert rows["fast", "clips"]["false_alerts.at_least_0s.count"] == "1"
    assert rows["fast", "procedures"]["intervals_95.pooled.f1.low"] == ""


def test_timeline_shows_each_run_at_its_position(endowatch, study_arguments, tmp_path):
    endowatch("score", *study_arguments, "--report", tmp_path / "r.html")
    first_video = (tmp_path / "r.html").read_text(encoding="utf-8").split("<h3>")[1]
    runs = re.findall(r'class="(lesion|true|false)" d="M(\d+) 0H(\d+)', first_video)
    assert runs == [
        ("lesion", "200", "800"),
        ("true", "200", "800"),
        ("false", "0", "100"),
        ("true", "500", "800"),
    ]


def test_report_does_not_overwrite_labels(endowatch, truth_option, tmp_path):
    markers = write_markers_csv(tmp_path / "m.csv", ".x")
    assert endowatch("score", markers, *truth_option, "--report", truth_option[1]).is_refusal(
        "would overwrite"
    )


def test_scoring_csv_imports_no_video_plotting_or_device_library(truth_option, tmp_path):
    program = (
        "import sys; from appliance.cli.main import run; run(sys.argv[1:]); print(*sys.modules)"
    )
    command = (
        sys.executable,
        "-c",
        program,
        "score",
        write_markers_csv(tmp_path / "m.csv", ".x"),
        *truth_option,
    )
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "Sensitivity" in modules
    assert not {"av", "cv2", "scipy", "matplotlib", "onnxruntime", "openvino", "gi"} & set(modules)


def test_manifest_does_not_assign_the_labels_of_another_video(endowatch, tmp_path):
    write_text_file(tmp_path / "typed.csv", "video,lesion,from,to\nb,p,2,5\n")
    manifest = write_text_file(tmp_path / "study.csv", "video,truth\nb,typed.csv\nc,typed.csv\n")
    markers = write_text_file(tmp_path / "m.csv", "video,frame,x1,y1,x2,y2\n")
    result = endowatch("score", markers, "--truth", manifest, "--fps", 25, "--frames", 9)
    assert result.is_refusal("'c' has no labels")


def test_markers_with_another_video_name_give_a_warning(endowatch, truth_option, tmp_path):
    markers = write_text_file(
        tmp_path / "m.csv", "video,frame,x1,y1,x2,y2\n" + format_csv_row("other", 6, *LESION_BOX)
    )
    assert (
        "other, which is assumed to be clip"
        in endowatch("score", markers, *truth_option, "--fps", 25).stderr
    )


def test_one_interval_table_is_a_study_with_a_lesion_free_procedure(endowatch, tmp_path):
    table = "Video;Polyp;From;To;Polyp size (mm)\nb;p;2;5;4\nc;;;;\n"
    directory = write_text_file(tmp_path / "study" / "lesions.csv", table).parent
    markers = write_text_file(tmp_path / "m.csv", "video,frame,time_ms\nb,3,120\nc,1,40\n")
    document = run_score(endowatch, markers, "--truth", directory, "--frames", 10)
    (system,) = document["systems"]
    assert (system["rule"], get_confusion_counts(system)) == ("any-box", (1, 1, 15, 3))
    assert list(system["by"]["Polyp size (mm)"]) == ["up to 5 mm"]


def test_study_accepts_the_default_file_names_of_read_markers(endowatch, study_arguments):
    expected = run_score(endowatch, *study_arguments)
    for file in list(study_arguments[1].iterdir()):
        file.rename(file.with_stem(f"{file.stem}-markers"))
    assert run_score(endowatch, *study_arguments) == expected


def test_empty_labels_give_a_warning(endowatch, tmp_path):
    markers, truth = (
        write_markers_csv(tmp_path / "m.csv", ".xx"),
        write_text_file(tmp_path / "gt.txt", ""),
    )
    assert "is empty" in run_score(endowatch, markers, "--truth", truth, "--frames", 3)["notes"][0]

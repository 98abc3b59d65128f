import json

import pytest

from tests.support.bowel_images import create_bowel_image, write_video

WIDE_TABLE = (
    "video,A,B,svm,index,notes\none,0,1,0,2,bad\ntwo,3,good,2,3,\nthree,2,,2,3,\nfour,3,3,0,,\n"
)


@pytest.fixture
def run_comparison(endowatch, tmp_path):
    """A function that runs `endowatch cleansing-agreement --json` on the text of a table."""

    def run_command(table_text, *options):
        table_path = tmp_path / "grades.csv"
        table_path.write_text(table_text, encoding="utf-8")
        return endowatch("cleansing-agreement", table_path, "--json", *options)

    return run_command


def test_method_grades_in_the_table_are_compared_without_videos(run_comparison):
    document = json.loads(run_comparison(WIDE_TABLE).stdout)
    svm, index = (document["methods"][method]["average"] for method in ("svm", "index"))
    assert document["readers"] == ["A", "B"]
    assert (svm["exact"], svm["one_apart"], svm["further_apart"]) == (0.5, 0.25, 0.25)
    assert (index["count"], index["lower"]) == (3, 0)
    assert document["methods"]["svm"]["readers"]["B"]["count"] == 3
    assert document["unacceptable"] == ["one", "four"]


def test_json_has_the_documented_keys(run_comparison):
    document = json.loads(run_comparison(WIDE_TABLE).stdout)
    assert " ".join(document) == "profile readers methods between_readers unacceptable videos notes"
    assert " ".join(document["methods"]["svm"]) == "average readers not_judged heads"
    assert " ".join(document["videos"][0]) == "video readers mean sd average methods clean heads"
    assert " ".join(document["between_readers"][0]) == (
        "readers count exact one_apart further_apart higher lower kappa_linear kappa_quadratic"
    )


def test_reader_option_selects_readers_case_insensitively(run_comparison):
    assert json.loads(run_comparison(WIDE_TABLE, "--reader", "b").stdout)["readers"] == ["B"]


def test_long_table_and_semicolon_wide_table_give_the_same_result(run_comparison):
    wide_table = "\ufeffOur study\n\nVideo;A;B;SVM\none;0,0;Poor;0\ntwo;3;N/A;2\n;;;\n"
    long_table = "video,reader,grade\none,A,0\none,B,1\none,svm,0\ntwo,a,3\ntwo,svm,2\n"
    wide_result, long_result = run_comparison(wide_table), run_comparison(long_table)
    assert json.loads(wide_result.stdout) == json.loads(long_result.stdout)


def test_footnote_row_is_excluded_with_a_warning(run_comparison):
    result = run_comparison(WIDE_TABLE + "* graded twice\n")
    assert len(json.loads(result.stdout)["videos"]) == 4
    assert "graded twice" in result.stderr


def test_videos_are_graded_and_the_report_has_three_figures(run_comparison, tmp_path):
    write_video(tmp_path / "a.mp4", create_bowel_image(0.7), create_bowel_image())
    write_video(tmp_path / "b.mp4", create_bowel_image(0.3), create_bowel_image())
    write_video(tmp_path / "dark.mp4", create_bowel_image() * 0)
    table_text = (
        "video,head 2,segment,from,to,<b>$x$\na,b.mp4,right,0,1,0\na,b.mp4,left,1,,3\ndark,,,,,2\n"
    )
    result = run_comparison(table_text, "--report", tmp_path / "report.html")
    document = json.loads(result.stdout)
    assert [video["methods"]["svm"] for video in document["videos"]] == [0, 3, None]
    svm = document["methods"]["svm"]
    assert (svm["average"]["count"], svm["average"]["exact"], svm["heads"]["exact"]) == (2, 1, 0.5)
    assert "dark has no grade" in result.stderr
    html = (tmp_path / "report.html").read_text()
    assert html.count("<img") == 3
    assert "&lt;b&gt;" in html
    assert "<b>" not in html


@pytest.mark.parametrize(
    ("table_text", "expected_texts"),
    [
        (WIDE_TABLE.replace("good", "4"), ("row 3", "0 to 3")),
        (WIDE_TABLE.replace("two", "one"), ("row 3", "twice")),
        ("video,reader,grade\na,A,1\na,A,2\n", ("row 3", "already")),
        ("video,svm\na,1\n", ("no reader",)),
        ("video,A\nmissing,1\n", ("missing", "--videos")),
        ("video,A,from frame\na,1,250\n", ("from frame", "seconds")),
        ("name,A\na,1\n", ("video",)),
    ],
)
def test_invalid_table_is_rejected_with_its_cause(run_comparison, table_text, expected_texts):
    assert run_comparison(table_text).is_refusal(*expected_texts)


def test_video_names_match_despite_unicode_form_and_leading_zeros(run_comparison, tmp_path):
    for file_name in ("co\u0302lon.mp4", "007.mp4"):
        write_video(tmp_path / file_name, create_bowel_image())
    result = run_comparison("video,A\nc\u00f4lon,3\n7,3\n")
    assert result.exit_code == 0, result.stderr

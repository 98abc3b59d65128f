"""CSV parsing, on the variants that spreadsheets and other programs write."""

import pytest

from appliance.common import input_limits
from appliance.common.errors import InputError
from appliance.common.tables import read_table

PLAIN_CSV = "frame,lesion,x1\n0,,\n1,a,2.5\n"


def parse_table(tmp_path, content):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    table = read_table(path, "frame", "lesion")
    return (
        table.parse_frame_numbers("frame").tolist(),
        table.get_strings("lesion").tolist(),
        table.parse_numbers("x1")[1],
    )


@pytest.mark.parametrize(
    "content",
    [
        PLAIN_CSV,
        "\ufeff" + PLAIN_CSV.replace("\n", "\r\n"),
        PLAIN_CSV.replace("\n", "\r"),
        PLAIN_CSV.rstrip(),
        PLAIN_CSV.replace(",", ";").replace(".", ","),
        PLAIN_CSV.replace(",", "\t"),
        PLAIN_CSV.replace(",", ", "),
        PLAIN_CSV.replace("2.5", '"2,5"'),
        PLAIN_CSV.replace("\n", ",\n"),
        PLAIN_CSV.replace("0,,", "0") + "\n  \n,,\n",
        "Labels, second reading\n\nsep=,\n" + PLAIN_CSV,
        "Größe\n".encode("cp1252") + PLAIN_CSV.encode(),
        'X min,Remark,Polyp ID, FRAME \n,"two\nlines",,0.0\n2.5,5" away, a ,1e0\n',
    ],
)
def test_table_variants_parse_to_the_same_values(tmp_path, content):
    assert parse_table(tmp_path, content) == ([0, 1], ["", "a"], 2.5)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n" + PLAIN_CSV + "\n2,a,#REF!\n", "row 6: x1 '#REF!' is not a number"),
        (PLAIN_CSV + "2,a,inf\n", "row 4: x1 'inf' is not a number"),
        (PLAIN_CSV + "2.5,,\n", "row 4: frame '2.5' is not a frame number"),
        (PLAIN_CSV + "-1,,\n", "is not a frame number"),
        (PLAIN_CSV + ",a,1\n", "row 4: frame '' is not a frame number"),
        (PLAIN_CSV + "99999999999,,\n", "over the limit of 10,000,000 frames"),
        (PLAIN_CSV + "2,a,2,5\n3,\n", "row 4: more cells than the header"),
        (PLAIN_CSV + '2,"a,1\n3,,\n', "row 4: a quotation mark is not closed"),
        ("frame,lesion,polyp\n", "two columns for lesion"),
        (PLAIN_CSV.encode("utf-16"), "is UTF-16 text; save it as UTF-8"),
        ("frame,lesion,video\n0,,côlon\n".encode("cp1252"), "row 2: video .* save as CSV UTF-8"),
    ],
)
def test_invalid_table_is_rejected_with_its_row_number(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        parse_table(tmp_path, content)


def test_windows_path_is_not_mistaken_for_an_invalid_byte(tmp_path):
    (path := tmp_path / "table.csv").write_text("video,grade\né\\xa1.mp4,2\n", "utf-8")
    assert read_table(path, "video").get_strings("video").tolist() == ["é\\xa1.mp4"]


def test_workbook_is_rejected(tmp_path):
    (path := tmp_path / "lesions.xlsx").write_bytes(b"PK")
    with pytest.raises(InputError, match="workbook; save it as CSV"):
        read_table(path, "lesion")


def test_oversized_file_is_rejected_before_reading(tmp_path):
    with (path := tmp_path / "huge.csv").open("wb") as file:
        file.truncate(input_limits.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="over the limit of 512 MB"):
        read_table(path, "frame")

import pytest

from appliance.common.errors import InputError
from appliance.latency.rig_file import RigConfig, read_rig_file


@pytest.fixture
def rig_path(tmp_path):
    return tmp_path / "rig.toml"


def test_rig_file_with_a_byte_order_mark_and_crlf_is_accepted(rig_path):
    rig_path.write_bytes("\ufefffps = 50\r\n[budgets]\r\nmarker_ms = 150\r\n".encode())
    assert read_rig_file(rig_path) == RigConfig(fps=50, budgets={"marker_ms": 150})


@pytest.mark.parametrize("text", ["fps = 50", "format = 1\nfps = 50"])
def test_rig_file_with_or_without_a_version_is_format_1(rig_path, text):
    rig_path.write_text(text)
    assert read_rig_file(rig_path) == RigConfig(format=1, fps=50)


def test_newer_rig_file_is_rejected_for_its_version_before_its_keys(rig_path):
    rig_path.write_text("new_key = 1\nfps = 'auto'\nformat = 2")
    with pytest.raises(InputError, match="format: this release reads version 1, not 2"):
        read_rig_file(rig_path)


@pytest.mark.parametrize("version", ["0", "true", "'1'", "1.5"])
def test_invalid_version_is_rejected(rig_path, version):
    rig_path.write_text(f"format = {version}")
    with pytest.raises(InputError, match="format: "):
        read_rig_file(rig_path)

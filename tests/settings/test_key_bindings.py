import re
from pathlib import Path

import pytest

from appliance.common.errors import InputError
from appliance.settings.key_bindings import KEY_CODES, parse_key_bindings
from appliance.settings.parsing import read_settings

HEADER_PATH = Path("/usr/include/linux/input-event-codes.h")


@pytest.mark.skipif(not HEADER_PATH.exists(), reason="needs the kernel's headers: linux-libc-dev")
def test_key_codes_match_kernel_header():
    definitions = re.findall(r"#define KEY_(\w+)\s+(\d+)", HEADER_PATH.read_text())
    assert KEY_CODES.items() <= {(name, int(code)) for name, code in definitions}


def test_bindings_accept_any_case_prefix_and_separator():
    settings = read_settings(None, ["pedal.keys=a = Caecum, KEY_F13=pause; code256=mute"])
    assert parse_key_bindings(settings.pedal.keys) == {30: "caecum", 183: "pause", 256: "mute"}


@pytest.mark.parametrize(
    ("bindings", "expected_message"),
    [("A=stop", "KEY=ACTION"), ("FOOT=mute", "not a key"), ("A=mute code30=end", "twice")],
)
def test_invalid_binding_error_names_cause(bindings, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_settings(None, [f"pedal.keys={bindings}"])

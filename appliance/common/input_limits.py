"""Size limits for label files and tables, and file readers that enforce them.

`docs/scoring.md` lists these limits.
"""

from pathlib import Path

from appliance.common.errors import InputError

MAX_FILE_BYTES = 512 << 20
MAX_FRAMES = 10_000_000  # per video: 46 hours at 60 frames per second
MAX_CELLS = 100_000_000  # per table
MAX_LESIONS = 5_000  # per video
MAX_BOX_PAIRS = 30_000_000  # pairs of a marker and a reference box on the same frame, per video
FPS_RANGE = (0.1, 1000.0)
ESCAPED_UTF_16_BOMS = (r"\xff\xfe", r"\xfe\xff")


def check_file_size(name: Path | str, size_bytes: int) -> None:
    """Raise `InputError` for the file `name` if `size_bytes` exceeds `MAX_FILE_BYTES`."""
    if size_bytes > MAX_FILE_BYTES:
        raise InputError(f"{name} is over the limit of {MAX_FILE_BYTES >> 20} MB for one file")


def read_bytes(path: Path) -> bytes:
    """Return the content of `path`, after checking its size."""
    check_file_size(path, path.stat().st_size)
    return path.read_bytes()


def is_utf_8(path: Path) -> bool:
    """Return whether the content of `path` is valid UTF-8."""
    try:
        read_bytes(path).decode()
    except UnicodeDecodeError:
        return False
    return True


def read_text(path: Path, max_characters: int = -1) -> str:
    """Return up to `max_characters` of the UTF-8 file `path`, or all of it by default.

    Invalid bytes become backslash escapes. They can occur only in names, and the escapes keep
    different names distinct. A UTF-16 file raises `InputError`.
    """
    check_file_size(path, path.stat().st_size)
    with path.open(encoding="utf-8-sig", errors="backslashreplace") as file:
        text = file.read(max_characters)
    if text.startswith(ESCAPED_UTF_16_BOMS):
        raise InputError(f"{path} is UTF-16 text; save it as UTF-8 (in Excel, as CSV UTF-8)")
    return text

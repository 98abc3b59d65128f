"""JPEG decoding that detects damaged files.

libjpeg substitutes pixels for data that it cannot decode. OpenCV does not report that, but libjpeg
prints the first warning of each file on standard error.
"""

import re
import tempfile
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance.common.native_stderr import redirect_native_stderr, write_native_stderr

WARNING_PATTERN = re.compile(
    rb"(?:Corrupt JPEG data|Warning: unknown JFIF|Invalid SOS|Unknown Adobe).*\n"
)
LOST_DATA_PATTERN = re.compile(rb"premature end|bad \w+ code|instead of RST")
# Webcams pad each interval between two restart markers.
PADDING_PATTERN = re.compile(rb" [1-7] extraneous bytes before marker 0xd[0-7]")


def decode_jpeg(content: bytes, flags: int) -> NDArray[Any] | None:
    """Return the pixels of the JPEG `content`, or None if it is damaged.

    `flags` are those of `cv2.imdecode`.
    """
    pixels, warning = _decode_with_warning(content, flags)
    if not warning or PADDING_PATTERN.search(warning):
        return pixels
    # Extraneous bytes can be a camera's padding or a result of damage, and the first warning hides
    # any later one. FFmpeg ignores extraneous bytes, and is stricter about the image data.
    if LOST_DATA_PATTERN.search(warning) or _is_rejected_by_ffmpeg(content):
        return None
    return pixels


def _decode_with_warning(content: bytes, flags: int) -> tuple[NDArray[Any] | None, bytes]:
    with tempfile.TemporaryFile() as capture_file:
        with redirect_native_stderr(capture_file.fileno()):
            pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
        capture_file.seek(0)
        captured = capture_file.read()
    if unrelated_output := WARNING_PATTERN.sub(b"", captured):  # such as a progress bar
        write_native_stderr(unrelated_output)
    return pixels, b"".join(WARNING_PATTERN.findall(captured))


def _is_rejected_by_ffmpeg(content: bytes) -> bool:
    import av  # slow to import, and few files need it

    decoder = av.CodecContext.create("mjpeg", "r")
    decoder.options = {"err_detect": "explode"}
    try:
        decoder.decode(av.Packet(content))
    except av.FFmpegError as error:  # the other errors mean an unsupported JPEG variant
        return isinstance(error, av.InvalidDataError)
    return False

"""Discovery and decoding of still image files."""

import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance.common.errors import InputError
from appliance.video.frame import Frame, Pixels
from appliance.video.jpeg import decode_jpeg

IMAGE_SUFFIXES = {".bmp", ".jfif", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp"}
UNSUPPORTED_FORMATS = {
    ".dcm": "DICOM",
    ".dicom": "DICOM",
    ".heic": "HEIC",
    ".heif": "HEIC",
    ".hif": "HEIC",
}
MAX_IMAGE_BYTES = 256 << 20
SENSOR_BIT_DEPTHS = (8, 10, 12, 16)
PNG_SIGNATURE, JPEG_SIGNATURE, TIFF_SIGNATURES = b"\x89PNG", b"\xff\xd8", (b"II", b"MM")


def describe_unsupported_format(path: Path) -> str | None:
    """Return an error message if `path` is an image in a known, unsupported format, else None."""
    format_name = UNSUPPORTED_FORMATS.get(path.suffix.lower())
    # Archives give DICOM files no suffix, or a numeric one.
    if not path.suffix.strip(".0123456789") and path.is_file():
        with suppress(OSError), path.open("rb") as file:
            format_name = "DICOM" if file.read(132)[128:] == b"DICM" else None
    if format_name is None:
        return None
    return f"{path} is {format_name}, which is not supported; export it as PNG or JPEG"


def find_images(paths: Iterable[Path]) -> list[Path]:
    """Return the files in `paths` and all images below its directories, without duplicates.

    A directory's images in an unsupported format are reported on standard error.
    """
    images = []
    for path in paths:
        if not path.exists():
            raise InputError(f"{path}: no such file or directory")
        images += _find_images_in_directory(path) if path.is_dir() else [path]
    return list(dict.fromkeys(images))


def read_image(path: Path) -> Frame:
    """Return the image at `path` as an 8-bit BGR frame, or raise `InputError`."""
    if path.stat().st_size > MAX_IMAGE_BYTES:
        raise InputError(f"{path} exceeds the limit of {MAX_IMAGE_BYTES >> 20} MB for an image")
    if message := describe_unsupported_format(path):
        raise InputError(message)
    try:
        pixels = _decode_image(path.read_bytes(), path)
    except cv2.error:  # empty, or more pixels than OpenCV allows
        pixels = None
    if pixels is None:
        raise InputError(f"{path} is not an image, or is truncated or damaged")
    return Frame("BGR", (_convert_to_8_bits(pixels, path),))


def _find_images_in_directory(directory: Path) -> list[Path]:
    # Hidden files are ignored: they include the "._" file that macOS writes beside each image.
    files = sorted(file for file in directory.rglob("[!.]*") if file.is_file())
    images = [file for file in files if file.suffix.lower() in IMAGE_SUFFIXES]
    messages = [message for file in files if (message := describe_unsupported_format(file))]
    if not images:
        hint = f": {messages[0]}" if messages else ""
        suffixes = ", ".join(sorted(IMAGE_SUFFIXES))
        raise InputError(f"{directory} contains no images ({suffixes}){hint}")
    for message in messages:
        print("Skipped:", message, file=sys.stderr)
    return images


def _decode_image(content: bytes, path: Path) -> NDArray[Any] | None:
    if content.startswith(PNG_SIGNATURE) and b"IEND" not in content:
        return None  # libpng would print its own error message
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
    if content.startswith(JPEG_SIGNATURE):
        return decode_jpeg(content, flags)
    data = np.frombuffer(content, np.uint8)
    if not content.startswith(TIFF_SIGNATURES):
        return cv2.imdecode(data, flags)
    _, pages = cv2.imdecodemulti(data, flags, range=(0, 2))
    if len(pages) > 1 and pages[0].shape == pages[1].shape:  # a smaller page is a thumbnail
        raise InputError(f"{path} has several pages; save each as a separate file")
    return pages[0] if pages else None


def _convert_to_8_bits(pixels: NDArray[Any], path: Path) -> Pixels:
    if pixels.dtype == np.uint16:
        # Cameras store 10 or 12 bits in a 16-bit file without scaling, which would appear black.
        max_level = int(pixels.max())
        bit_depth = next(depth for depth in SENSOR_BIT_DEPTHS if max_level < 1 << depth)
        return np.asarray(pixels >> (bit_depth - 8), np.uint8)
    if pixels.dtype != np.uint8:
        raise InputError(f"{path} has {pixels.dtype} pixels; save it with 8 or 16 bits per channel")
    return pixels

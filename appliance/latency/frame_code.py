"""A frame number and its checksum, as black and white squares in the left margin of the screen."""

from binascii import crc_hqx

import numpy as np

from appliance.video.frame import Pixels

ROW_COUNT = 5  # One byte per row: three of the number, and two of the checksum.
COLUMN_COUNT = 8
NUMBER_BYTES = 3
BLACK_LUMA = 16
WHITE_LUMA = 235
NEUTRAL_CHROMA = 128
MIN_CONTRAST = 60
# In fractions of the screen. The code is below the phantom's caption and above the status strip.
CODE_LEFT = 0.0125
CODE_TOP = 0.27
SQUARE_WIDTH = 0.0125
SQUARE_HEIGHT = 0.022
# The code's region includes the surroundings that a video converter may blur it into.
REGION_WIDTH = 0.125
REGION_TOP = 0.25
REGION_BOTTOM = 0.39


def _get_squares(plane: Pixels) -> Pixels:
    """Return a view indexed by square row, y, square column, macropixel and channel."""
    height, width = plane.shape[:2]
    square_height, square_width = int(SQUARE_HEIGHT * height), int(SQUARE_WIDTH * width)
    top, left = int(CODE_TOP * height), int(CODE_LEFT * width)
    code = plane[top : top + ROW_COUNT * square_height, left : left + COLUMN_COUNT * square_width]
    return code.reshape(ROW_COUNT, square_height, COLUMN_COUNT, square_width, 4)


def get_code_region(plane: Pixels) -> tuple[slice, slice]:
    """Return the rows and macropixels of the YUYV `plane` that the code can affect."""
    height, width = plane.shape[:2]
    rows = slice(int(REGION_TOP * height), int(REGION_BOTTOM * height))
    return rows, slice(round(REGION_WIDTH * width))


def _encode_number(frame_number: int) -> bytes:
    payload = frame_number.to_bytes(NUMBER_BYTES, "big")
    return payload + crc_hqx(payload, 0xFFFF).to_bytes(2, "big")


def write_frame_code(plane: Pixels, frame_number: int) -> None:
    """Draw the code of `frame_number` in the YUYV `plane`."""
    bits = np.unpackbits(np.frombuffer(_encode_number(frame_number), np.uint8))
    squares = _get_squares(plane)
    bits = bits.reshape(ROW_COUNT, 1, COLUMN_COUNT, 1, 1)
    squares[..., ::2] = np.where(bits, WHITE_LUMA, BLACK_LUMA)
    squares[..., 1::2] = NEUTRAL_CHROMA


def read_frame_code(plane: Pixels) -> int | None:
    """Return the frame number in the YUYV `plane`, or None if it has no valid code.

    Only the centre of each square is read, because scaling and compression blur its edges.
    """
    squares = _get_squares(plane)
    luma = squares[:, squares.shape[1] // 2, :, squares.shape[3] // 2, 0].astype(int)
    if luma.max() - luma.min() < MIN_CONTRAST:
        return None
    code = np.packbits(2 * luma > luma.max() + luma.min()).tobytes()
    frame_number = int.from_bytes(code[:NUMBER_BYTES], "big")
    return frame_number if code == _encode_number(frame_number) else None

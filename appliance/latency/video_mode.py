"""The video that the rig sends: progressive YUYV, in the limited range of BT.709."""

from typing import NamedTuple

from appliance.common.errors import InputError

VALID_WIDTHS = range(480, 4097, 2)
VALID_HEIGHTS = range(270, 2161, 2)
VALID_FRAME_RATES = range(10, 121)


class RigVideoMode(NamedTuple):
    """A frame size in pixels, and a rate in frames per second."""

    width: int = 1920
    height: int = 1080
    fps: int = 60

    def __str__(self) -> str:
        return f"{self.width}x{self.height}p{self.fps}"

    @property
    def size_wh(self) -> tuple[int, int]:
        """The width and the height."""
        return self.width, self.height

    @property
    def plane_shape(self) -> tuple[int, int, int]:
        """The array shape of a frame: rows, macropixels (pairs of pixels), and Y, U, Y, V."""
        return self.height, self.width // 2, 4

    @property
    def frame_bytes(self) -> int:
        """The size of one frame."""
        return 2 * self.width * self.height

    @property
    def frame_ms(self) -> float:
        """The time between two frames."""
        return 1000 / self.fps

    @property
    def caps(self) -> str:
        """The mode as GStreamer caps."""
        return (
            f"video/x-raw,format=YUY2,width={self.width},height={self.height},"
            f"framerate={self.fps}/1,colorimetry=bt709,pixel-aspect-ratio=1/1"
        )

    def count_frames(self, duration_s: float) -> int:
        """Return the number of frames in `duration_s`, rounded."""
        return round(duration_s * self.fps)

    def validate_limits(self) -> None:
        """Raise `InputError` if the rig does not support the size or the frame rate."""
        if self.width not in VALID_WIDTHS or self.height not in VALID_HEIGHTS:
            raise InputError(
                f"size must be even, from {VALID_WIDTHS[0]}x{VALID_HEIGHTS[0]} to"
                f" {VALID_WIDTHS[-1]}x{VALID_HEIGHTS[-1]}, not {self.width}x{self.height}"
            )
        if self.fps not in VALID_FRAME_RATES:
            min_fps, max_fps = VALID_FRAME_RATES[0], VALID_FRAME_RATES[-1]
            raise InputError(f"fps must be from {min_fps} to {max_fps}, not {self.fps}")

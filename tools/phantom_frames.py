"""Phantom frames with a visible lesion, as input for tests and benchmarks."""

from pathlib import Path

from appliance.video.frame import Frame
from appliance.video.phantom import Phantom


def find_first_lesion_frame(phantom: Phantom) -> int:
    """Return the number of the first frame of `phantom` that has a lesion."""
    return next(number for number in range(len(phantom)) if phantom.get_lesion_boxes(number))


def generate_lesion_frames(
    size_wh: tuple[int, int], fps: int, format: str, frame_count: int
) -> list[Frame]:
    """Return `frame_count` consecutive frames at `fps`, in `size_wh` and `format`.

    They start half a second after the first lesion appears, when it is clearly visible.
    """
    phantom = Phantom(size_wh=size_wh, fps=fps, format=format)
    first_number = find_first_lesion_frame(phantom) + fps // 2
    return [phantom.render_frame(first_number + offset) for offset in range(frame_count)]


def write_looping_source(frames: list[Frame], fps: int, directory: Path) -> str:
    """Write the YUYV `frames` to `directory`, and return a GStreamer fragment that plays them.

    It loops forwards and backwards at `fps`, so that the motion is continuous.
    """
    directory.mkdir(exist_ok=True)
    for index, frame in enumerate(frames + frames[-2:0:-1]):
        frame.planes[0].tofile(directory / f"{index}.yuyv")
    return (
        f"multifilesrc location={directory}/%d.yuyv loop=true ! rawvideoparse format=yuy2"
        f" width={frames[0].width} height={frames[0].height} framerate={fps}/1 colorimetry=bt709"
    )

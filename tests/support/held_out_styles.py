"""The accuracy of `read-markers` on the test clips, in styles that were not used to tune it.

For all styles on all frames: ENDOWATCH_DATA=DIRECTORY python -m tests.support.held_out_styles
"""

import io
import os
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from appliance.cli.main import run
from tests.support.screen_recordings import (
    MarkerStyle,
    boxes_match,
    read_boxes_by_frame,
    read_images,
    write_screen_recording,
)

CLIP_NAMES = ("polypgen-11", "polypgen-6", "ldpolypvideo-1")
STYLES = {
    "green brackets, inset": MarkerStyle((60, 250, 70), 3, 0.18, 864, 648, 28, has_inset=True),
    "outlined aqua box": MarkerStyle((0, 200, 220), 2, 0.5, 640, 512, 26, has_outline=True),
    "thin blue brackets": MarkerStyle((50, 120, 255), 2, 0.3, 720, 450, 25),
    "translucent purple box": MarkerStyle((190, 50, 255), 7, 0.5, 1000, 600, 30, opacity=0.65),
    "labelled green box": MarkerStyle((20, 215, 120), 3, 0.5, 660, 700, 24, has_label=True),
    "outlined gold brackets": MarkerStyle((255, 225, 0), 5, 0.25, 840, 540, 27, has_outline=True),
}


def load_clip(data_directory, clip_name):
    """Return the images of `clip_name` in `data_directory`, and the reference boxes of each."""
    images = read_images(data_directory / "video" / f"{clip_name}.mp4")
    return images, read_boxes_by_frame(data_directory / "video" / f"{clip_name}.csv", len(images))


def evaluate_style(images, boxes_by_frame, style):
    """Return, for each of `images`, whether its `boxes_by_frame` are read correctly in `style`.

    The marker colour is detected automatically.
    """
    with tempfile.TemporaryDirectory() as directory:
        video_path, markers_path = Path(directory, "screen.mp4"), Path(directory, "markers.csv")
        expected = write_screen_recording(video_path, images, boxes_by_frame, style)
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
            assert run(["read-markers", str(video_path), "--out", str(markers_path)]) == 0
        return list(map(boxes_match, read_boxes_by_frame(markers_path, len(expected)), expected))


def main():
    """Print the number of correct frames for each style, and in total."""
    clips = [load_clip(Path(os.environ["ENDOWATCH_DATA"]), name) for name in CLIP_NAMES]
    correct_count = frame_count = 0
    for name, style in STYLES.items():
        outcomes = [is_correct for clip in clips for is_correct in evaluate_style(*clip, style)]
        print(f"{name}: {sum(outcomes)} of {len(outcomes)}", flush=True)
        correct_count += sum(outcomes)
        frame_count += len(outcomes)
    print(f"All: {correct_count} of {frame_count}, {correct_count / frame_count:.2%}")


if __name__ == "__main__":
    main()

"""An appliance with known faults, run as a process: `python fake_appliance.py DIRECTORY`.

It prints a JSON log of its actual timing, because a busy machine delays it further than intended.
"""

import json
import signal
import sys
import time
from collections import deque
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from appliance.alerts.overlay import MARKER_COLOURS, draw_marker
from appliance.alerts.tones import SAMPLE_RATE
from appliance.common.boxes import Box
from appliance.common.errors import DeviceError
from appliance.devices.gstreamer import Gst, GstPipeline
from appliance.latency.endpoints import RigVideoInput, RigVideoOutput
from appliance.latency.frame_code import read_frame_code
from appliance.latency.shared_memory_link import SharedMemoryLink
from appliance.latency.video_mode import RigVideoMode
from appliance.video.frame import Frame

MODE = RigVideoMode(480, 270, 60)
VIDEO_DELAY_MS = 25
MARKER_DELAY_FRAMES = 5
TONE_OFFSET_MS = 7  # From the start of its audio block.
LESION_BOX = Box(240, 105, 300, 165)  # A lesion is detected when this box is white.
STARTUP_SCREEN_FRAMES = 5


class PendingFrame(NamedTuple):
    """A processed `plane` that is to be sent at `due_ns`, and its `log_entry`."""

    due_ns: int
    plane: np.ndarray
    log_entry: dict


def get_send_count(frame_number):
    """Return how many times `frame_number` is sent: 0 if it is dropped, 2 if it is repeated."""
    if frame_number % 17 == 3 or frame_number % 101 in (50, 51, 52):
        return 0
    return 2 if frame_number % 23 == 5 else 1


def has_corrupt_pixel(frame_number):
    """Return whether one pixel of `frame_number` is changed by one level."""
    return frame_number % 29 == 7


def create_links(directory):
    """Return the video input, video output and audio output links in `directory`."""
    return (
        SharedMemoryLink.for_video(directory / "in", MODE),
        SharedMemoryLink.for_video(directory / "out", MODE),
        SharedMemoryLink.for_audio(directory / "audio"),
    )


def create_audio_block(has_tone):
    """Return one frame period of audio, which is silent unless `has_tone`."""
    samples = np.zeros(SAMPLE_RATE // MODE.fps, np.float32)
    if has_tone:
        samples[TONE_OFFSET_MS * SAMPLE_RATE // 1000 :] = 0.5
    return Gst.Buffer.new_wrapped(samples.tobytes())


def process_frames(video_input):
    """Yield each frame of `video_input` with its faults applied, or None while there is none."""
    lesion_history = deque([False] * MARKER_DELAY_FRAMES, MARKER_DELAY_FRAMES + 1)
    frame_count = 0
    while True:
        with video_input.read_frame(0.001) as received:
            plane = received.plane.copy() if received else None
            arrived_ns = received.arrived_ns if received else None
        if plane is None:
            yield None
            continue
        due_ns = time.monotonic_ns() + VIDEO_DELAY_MS * 10**6
        frame_number = read_frame_code(plane)
        frame_count += 1
        frame = Frame("YUYV", (plane,))
        has_lesion = bool(frame.crop_planes(LESION_BOX.expand_by(-15))[0][..., 0].min() > 220)
        lesion_history.append(has_lesion)
        has_marker = lesion_history[0]
        if has_marker:
            draw_marker(frame, LESION_BOX, MARKER_COLOURS["blue"])
        if has_corrupt_pixel(frame_number):
            plane[135, 180, 0] ^= 1
        if frame_count <= STARTUP_SCREEN_FRAMES:  # This change ends the rig's warm-up.
            plane[:, 40:] = 128
        log_entry = {
            "frame_number": frame_number,
            "arrived_ns": arrived_ns,
            "has_lesion": has_lesion,
            "has_marker": has_marker,
        }
        yield PendingFrame(due_ns, plane, log_entry)


def forward_frames(video_input, video_output, audio_pipeline, log):
    """Delay `video_input` to `video_output`, play tones on `audio_pipeline`, and fill `log`."""
    queue = deque()
    had_marker = False
    for pending_frame in process_frames(video_input):
        if pending_frame:
            queue.append(pending_frame)
        while queue and queue[0].due_ns <= time.monotonic_ns():
            _, plane, entry = queue.popleft()
            for _ in range(get_send_count(entry["frame_number"])):
                with video_output.open_canvas() as canvas:
                    canvas[:] = plane
                entry.setdefault("sent_ns", video_output.send_frame())
            if "sent_ns" in entry:
                has_tone = entry["has_marker"] and not had_marker
                block = create_audio_block(has_tone)
                if has_tone:
                    entry["tone_ns"] = time.monotonic_ns() + TONE_OFFSET_MS * 10**6
                audio_pipeline.app_element.push_buffer(block)
                had_marker = entry["has_marker"]
            log.append(entry)


def main(directory):
    """Run on the links in `directory` until the rig disconnects, then print the log."""
    input_link, output_link, audio_link = create_links(directory)
    log = []
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with suppress(DeviceError), ExitStack() as stack:
        video_output = stack.enter_context(closing(RigVideoOutput(output_link.sink, MODE)))
        audio_sink = audio_link.sink.removeprefix("gst:").replace("sync=true", "sync=false")
        audio_pipeline = GstPipeline(f"appsrc name=end format=time ! {audio_sink}")
        stack.callback(audio_pipeline.close)
        audio_pipeline.start()
        print("ready", flush=True)
        while not input_link.socket_path.exists():
            time.sleep(0.01)
        time.sleep(0.05)  # The socket exists shortly before it accepts connections.
        video_input = stack.enter_context(closing(RigVideoInput(input_link.source, MODE)))
        forward_frames(video_input, video_output, audio_pipeline, log)
    print(json.dumps(log))


if __name__ == "__main__":
    main(Path(sys.argv[1]))

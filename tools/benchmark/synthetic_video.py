"""The phantom as H.264 files, at a video recorder's typical bit rate."""

from pathlib import Path

import av
import numpy as np

from appliance.video.av_frames import get_plane_views
from appliance.video.phantom import Phantom
from tools.benchmark.context import BenchmarkContext
from tools.phantom_frames import find_first_lesion_frame

DEFAULT_FPS, CLIP_DURATION_S = 30, 3
BITS_PER_PIXEL = 0.25  # 16 Mbit/s at 1080p30. Decoding time depends strongly on this.


def get_widescreen_size(height: int) -> tuple[int, int]:
    """Return the 16:9 width for `height`, rounded down to an even number, and `height`."""
    return (height * 16 // 9) & ~1, height


def _encode_clip(path: Path, height: int, fps: int, seed: int) -> None:
    """Write a clip in which a lesion appears after one second."""
    width, _ = get_widescreen_size(height)
    phantom = Phantom(seed, (width, height), fps)
    first_number = max(0, find_first_lesion_frame(phantom) - fps)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", fps, {"preset": "superfast"})
        codec = stream.codec_context
        codec.width, codec.height = width, height
        codec.bit_rate = round(BITS_PER_PIXEL * width * height * fps)
        for index in range(CLIP_DURATION_S * fps):
            av_frame = av.VideoFrame(width, height, "yuv420p")
            planes = phantom.render_frame(first_number + index).planes
            for destination, plane in zip(get_plane_views(av_frame, "I420"), planes, strict=True):
                np.copyto(destination, plane)
            av_frame.pts = index
            container.mux(stream.encode(av_frame))
        container.mux(stream.encode(None))


def _repeat_clip(clip_path: Path, output_path: Path, repeat_count: int) -> None:
    with av.open(str(clip_path)) as source, av.open(str(output_path), "w") as output:
        source_stream = source.streams.video[0]
        output_stream = output.add_stream_from_template(source_stream)
        for repetition in range(repeat_count):
            source.seek(0)
            for packet in source.demux(source_stream):
                if packet.pts is not None and packet.dts is not None:
                    offset = round(repetition * CLIP_DURATION_S / packet.time_base)
                    packet.pts, packet.dts = packet.pts + offset, packet.dts + offset
                    packet.stream = output_stream
                    output.mux(packet)


def get_video(
    context: BenchmarkContext,
    height: int,
    duration_s: int = CLIP_DURATION_S,
    fps: int = DEFAULT_FPS,
) -> Path:
    """Return a video of `height` rows, `duration_s` and `fps`, cached in `context`'s directory.

    A long video repeats the packets of one clip, because rendering and encoding are slow.
    """
    clip_path = context.work_directory / f"{height}p{fps}-{CLIP_DURATION_S}s.mp4"
    video_path = context.work_directory / f"{height}p{fps}-{duration_s}s.mp4"
    if not clip_path.exists():
        _encode_clip(clip_path, height, fps, context.seed)
    if not video_path.exists():
        _repeat_clip(clip_path, video_path, duration_s // CLIP_DURATION_S)
    return video_path

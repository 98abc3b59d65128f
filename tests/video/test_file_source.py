import struct
from fractions import Fraction

import av
import numpy as np
import pytest

from appliance.common.errors import InputError
from appliance.video.file_source import VideoFile
from appliance.video.resize import crop_and_resize

COLOUR = (200, 110, 80)


def write_video(
    path,
    codec="libx264",
    pixel_format="yuv420p",
    size_wh=(96, 64),
    times_ms=None,
    codec_options=None,
    **options,
):
    rng = np.random.default_rng(0)
    with av.open(str(path), "w", options=options) as file:
        stream = file.add_stream(
            codec, 25, codec_options, width=size_wh[0], height=size_wh[1], pix_fmt=pixel_format
        )
        if times_ms:
            stream.codec_context.time_base = Fraction(1, 1000)
        for number in range(len(times_ms or range(50))):
            image = np.full((size_wh[1], size_wh[0], 3), COLOUR, np.uint8)
            image[:12] = rng.integers(0, 255, image[:12].shape)
            frame = av.VideoFrame.from_ndarray(image, "rgb24")
            frame.pts = times_ms[number] if times_ms else number
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    return path


def read_frames(path):
    with VideoFile(path) as video:
        return list(video)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("côlon 12:30.mp4", {}),
        ("ten-bit.mkv", {"pixel_format": "yuv422p10le"}),
        ("odd.mkv", {"codec": "ffv1", "size_wh": (97, 65)}),
        ("rgb.avi", {"codec": "ffv1", "pixel_format": "bgr0"}),
        ("full-range.avi", {"codec": "mjpeg", "pixel_format": "yuvj422p"}),
        ("stream.ts", {}),
        ("b-frames.avi", {}),
        ("bare.h264", {}),
    ],
)
def test_common_recorder_formats_give_correct_numbers_times_and_colours(tmp_path, name, arguments):
    frames = read_frames(write_video(tmp_path / name, **arguments))
    assert [(frame.number, frame.time_us) for frame in frames] == [
        (n, n * 40_000) for n in range(50)
    ]
    assert crop_and_resize(frames[9], frames[9].bounds, (1, 1))[0, 0].tolist() == pytest.approx(
        COLOUR, abs=5
    )


def test_mpeg_1_with_sparse_timestamps_gives_increasing_times(tmp_path):
    times_us = [
        frame.time_us for frame in read_frames(write_video(tmp_path / "old.mpg", "mpeg1video"))
    ]
    assert times_us == sorted(set(times_us))
    assert times_us == pytest.approx([n * 40_000 for n in range(50)], abs=40_000)


def test_variable_frame_rate_keeps_its_timestamps(tmp_path):
    frames = read_frames(write_video(tmp_path / "vfr.mkv", times_ms=[500, 540, 560, 900, 917]))
    assert [frame.time_us // 1000 for frame in frames] == [0, 40, 60, 400, 417]


def test_time_continues_across_concatenated_recordings(tmp_path):
    (tmp_path / "joined.ts").write_bytes(write_video(tmp_path / "part.ts").read_bytes() * 2)
    assert read_frames(tmp_path / "joined.ts")[-1].time_us == 99 * 40_000


@pytest.mark.parametrize(
    ("matrix", "transform"),
    [
        ((0, -1, 1, 0), np.rot90),
        ((0, 1, -1, 0), lambda plane: np.rot90(plane, -1)),
        ((-1, 0, 0, -1), lambda plane: np.rot90(plane, 2)),
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((0, 1, 1, 0), lambda plane: plane.swapaxes(0, 1)),
    ],
)
def test_display_matrix_is_applied(tmp_path, matrix, transform):
    path = write_video(tmp_path / "a.mp4", times_ms=[0, 40])
    stored, content = read_frames(path)[1], bytearray(path.read_bytes())
    a, b, c, d = (value << 16 for value in matrix)
    struct.pack_into(">5i", content, content.rindex(b"tkhd") + 44, a, b, 0, c, d)
    path.write_bytes(content)
    for displayed, plane in zip(read_frames(path)[1].planes, stored.planes, strict=True):
        assert np.array_equal(displayed, transform(plane))


# COLOUR in 10 bits, as FFmpeg's zscale converts it with reference white at 203 cd/m².
@pytest.mark.parametrize(
    ("transfer", "yuv"), [("arib-std-b67", (463, 440, 594)), ("smpte2084", (432, 472, 553))]
)
def test_hdr_is_converted_to_sdr_colours(tmp_path, transfer, yuv):
    image = av.VideoFrame(32, 32, "yuv420p10le")
    for plane, level in zip(image.planes, yuv, strict=True):
        np.frombuffer(plane, np.uint16)[:] = level
    tags = {"x264-params": f"transfer={transfer}:colorprim=bt2020:colormatrix=bt2020nc"}
    with av.open(str(tmp_path / "a.mp4"), "w") as file:
        stream = file.add_stream("libx264", 25, tags, width=32, height=32, pix_fmt="yuv420p10le")
        file.mux([*stream.encode(image), *stream.encode(None)])
    (frame,) = read_frames(tmp_path / "a.mp4")
    assert crop_and_resize(frame, frame.bounds, (1, 1))[0, 0].tolist() == pytest.approx(
        COLOUR, abs=5
    )


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize("codec_options", ["open-gop=0", "open-gop=1"])
@pytest.mark.parametrize("time_s", [0.01, 1.0, 1.6, 99])
def test_seeking_changes_no_frame_number_time_or_pixel(tmp_path, name, codec_options, time_s):
    times_ms = np.cumsum([500, *[40, 40, 20, 80] * 12]).tolist()
    codec_options += ":keyint=10:b-adapt=0:scenecut=0"
    path = write_video(
        tmp_path / name, times_ms=times_ms, codec_options={"x264-params": codec_options}
    )

    def describe_frames(frames):
        return [(frame.number, frame.time_us, frame.planes[0].tobytes()) for frame in frames]

    with VideoFile(path) as video:
        (first, *later), all_frames = (
            describe_frames(video.read_frames_from(time_s)),
            describe_frames(read_frames(path)),
        )
    assert [first, *later] == [all_frames[0], *all_frames[-len(later) :]]
    expected_count = sum(time_us >= time_s * 1e6 for _, time_us, _ in all_frames)
    assert expected_count <= len(later) <= expected_count + 10


def test_frames_after_damage_are_still_read(tmp_path):
    path, frames = write_video(tmp_path / "a.avi", "mjpeg", "yuvj420p"), []
    content = path.read_bytes()
    start = content.index(b"\xff\xd8", len(content) // 3)
    path.write_bytes(content[:start] + bytes(700) + content[start + 700 :])
    with pytest.raises(InputError, match="49 frames"), VideoFile(path) as video:
        frames.extend(video)
    assert frames[-1].time_us == 49 * 40_000


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("a.mp4", {"movflags": "faststart"}), ("a.mkv", {}), ("a.avi", {"codec": "mpeg4"})],
)
def test_truncated_file_yields_its_frames_and_then_raises(tmp_path, name, arguments):
    path, frames = write_video(tmp_path / name, **arguments), []
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 7 // 10])
    with pytest.raises(InputError, match="truncated"), VideoFile(path) as video:
        frames.extend(video)
    assert 15 < len(frames) < 45

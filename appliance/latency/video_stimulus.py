"""A user's video as the stimulus, and the markers that were displayed during each of its frames."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import cast

import cv2
import numpy as np

from appliance.common.arrays import IntArray
from appliance.common.boxes import Box
from appliance.common.errors import InputError
from appliance.endotest.annotations import Annotations
from appliance.endotest.formats.intervals import expand_intervals
from appliance.endotest.reference import convert_to_pixels
from appliance.endotest.screen.alignment import AlignmentTrace, map_box
from appliance.latency.frame_cache import check_free_space, write_frame_cache
from appliance.latency.frame_code import REGION_WIDTH
from appliance.latency.metrics import LatencyRun
from appliance.latency.phantom_stimulus import (
    CLIP_FRAME_COUNT,
    LESION_CLIP_START_S,
    WALL_CLIP_START_S,
    create_phantom,
    render_clip,
)
from appliance.latency.results import StimulusInfo
from appliance.latency.stimulus import (
    LEAD_IN_S,
    PHANTOM_LESION_NAME,
    LesionAppearance,
    Stimulus,
    create_ping_pong_sequence,
)
from appliance.latency.video_mode import RigVideoMode
from appliance.records.frame_events import DisplayedFrame
from appliance.video.colour import get_to_rgb_matrix
from appliance.video.convert import convert_rgb_to_frame
from appliance.video.file_source import VideoFile
from appliance.video.frame import Frame, Pixels
from appliance.video.interlacing import Deinterlacer, InterlaceDetector

MAX_DURATION_H = 2


@dataclass(frozen=True, eq=False)
class VideoPlacement:
    """The position of a video on the rig's screen, and its timing."""

    source_bounds: Box  # A whole frame, in the video's pixels.
    target_bounds: Box  # The same, in the rig's pixels.
    target_area: Box  # The video's picture area, in the rig's pixels.
    times_us: IntArray  # The start of each frame, and the end of the last one.

    @property
    def frame_count(self) -> int:
        """The number of frames in the video."""
        return len(self.times_us) - 1


def _round_to_even(box: Box) -> Box:
    return Box(*(2 * round(coordinate / 2) for coordinate in box))


def _compute_target_bounds(frame: Frame, mode: RigVideoMode) -> Box:
    """Return the largest box with the aspect ratio of `frame` that fits beside the frame code."""
    available = Box(REGION_WIDTH * mode.width + 2, 0, mode.width, mode.height)
    display_width = frame.width * frame.pixel_aspect[0] / frame.pixel_aspect[1]
    scale = min(available.width / display_width, available.height / frame.height)
    half_width, half_height = scale / 2 * display_width, scale / 2 * frame.height
    x, y = available.centre
    return _round_to_even(Box(x - half_width, y - half_height, x + half_width, y + half_height))


def _scan_video(work_directory: Path, mode: RigVideoMode, path: Path) -> VideoPlacement:
    """Decode the video once to find its placement, and check that it fits in `work_directory`."""
    trace = AlignmentTrace()
    with VideoFile(path) as video:
        duration_s = video.duration_s or 0
        if duration_s > MAX_DURATION_H * 3600:
            raise InputError(f"{path} exceeds the limit of {MAX_DURATION_H} hours; split it")
        check_free_space(work_directory, mode, round(duration_s * video.fps))
        frames = trace.record_frames(video)
        target_bounds = _compute_target_bounds(next(frames), mode)
        frame_count = 1 + sum(1 for _ in frames)
    check_free_space(work_directory, mode, frame_count + 2 * CLIP_FRAME_COUNT)
    end_us = round(trace.times_us[-1] + trace.period_us)
    return VideoPlacement(
        source_bounds=trace.screen,
        target_bounds=target_bounds,
        target_area=_round_to_even(map_box(trace.area, trace.screen, target_bounds)),
        times_us=np.array([*trace.times_us, end_us], np.int64),
    )


def _compose_screen(frame: Frame, source_box: Box, target_box: Box, mode: RigVideoMode) -> Pixels:
    """Return a black YUYV plane with `source_box` of `frame` scaled into `target_box`."""
    target_wh = int(target_box.width), int(target_box.height)
    channels: dict[str, Pixels] = {}
    for layout, plane in zip(frame.layout, frame.crop_planes(source_box), strict=True):
        for name in dict.fromkeys(layout.channels):
            offsets = [offset for offset, channel in enumerate(layout.channels) if channel == name]
            samples = plane[..., offsets].reshape(len(plane), -1)
            channels[name] = cast(Pixels, cv2.resize(samples, target_wh))
    to_rgb_matrix = get_to_rgb_matrix("".join(channels), frame.matrix, frame.full_range)
    rgb = np.zeros((mode.height, mode.width, 3), np.uint8)
    x1, y1, x2, y2 = map(int, target_box)
    rgb[y1:y2, x1:x2] = cv2.transform(cv2.merge(list(channels.values())), to_rgb_matrix)
    return convert_rgb_to_frame(rgb, "YUYV").planes[0]


def _read_deinterlaced_frames(path: Path) -> Iterator[Frame]:
    """Scaling an interlaced frame would mix its fields irreversibly."""
    interlace_detector = InterlaceDetector()
    deinterlacer = Deinterlacer()
    with VideoFile(path) as video:
        for frame in video:
            progressive_frame = frame.empty_like()
            field_order = interlace_detector.detect_field_order(frame)
            deinterlacer.copy_frame(frame, progressive_frame, field_order)
            yield progressive_frame


def _map_lesion_boxes(truth: Annotations, placement: VideoPlacement) -> dict[int, dict[str, Box]]:
    """Return the lesions' boxes on the rig's screen, by video frame and lesion name.

    A label is valid until the next labelled frame. A label without a box covers the whole video.
    """
    frame_count, times_us = placement.frame_count, placement.times_us
    if truth.intervals:
        truth = expand_intervals(truth, times_us[:-1] / 1000, times_us[-1] / frame_count / 1000)
    labelled_frames = (
        np.arange(frame_count) if truth.covered_frames is None else truth.covered_frames
    )
    last_frame = max(truth.frame.max(initial=0), labelled_frames.max(initial=0))
    if last_frame >= frame_count:
        raise InputError(
            f"{truth.source} labels frame {last_frame}, but the video has {frame_count} frames"
        )
    next_label_indices = np.searchsorted(labelled_frames, truth.frame, "right")
    end_frames = np.append(labelled_frames, frame_count)[next_label_indices]
    label_bounds = Box(0, 0, *truth.size_wh) if truth.size_wh else placement.source_bounds
    truth = convert_to_pixels(truth, (int(label_bounds.width), int(label_bounds.height)))
    lesion_boxes: dict[int, dict[str, Box]] = {}
    for start, end, xyxy, name in zip(truth.frame, end_frames, truth.xyxy, truth.name, strict=True):
        box = placement.target_bounds
        if not np.isnan(xyxy[0]):
            box = map_box(Box(*xyxy), label_bounds, placement.target_bounds)
        for frame_number in range(start, end):
            boxes = lesion_boxes.setdefault(frame_number, {})
            boxes[name] = boxes.get(name, box).compute_union(box)
    return lesion_boxes


def _build_test_sequence(times_us: IntArray, mode: RigVideoMode) -> list[int]:
    """Return, for each frame of the rig, the video frame that is current at its midpoint."""
    rig_frame_count = max(1, mode.count_frames(times_us[-1] / 1e6))
    midpoints_us = (np.arange(rig_frame_count) + 0.5) * 1e6 / mode.fps
    return list((np.searchsorted(times_us[:-1], midpoints_us, "right") - 1).tolist())


def _find_appearances(
    lesion_boxes: Mapping[int, Mapping[str, Box]], test_sequence: Sequence[int]
) -> list[LesionAppearance]:
    """Return one appearance per lesion, first frame to last, as for ENDOTEST's detection time."""
    indices_by_name: dict[str, range] = {}
    for index, cache_index in enumerate(test_sequence):
        for name in lesion_boxes.get(cache_index, ()):
            start = indices_by_name[name].start if name in indices_by_name else index
            indices_by_name[name] = range(start, index + 1)
    return [
        LesionAppearance("labelled", indices, name) for name, indices in indices_by_name.items()
    ]


def create_video_stimulus(
    work_directory: Path, mode: RigVideoMode, path: Path, truth: Annotations | None
) -> tuple[Stimulus, VideoPlacement]:
    """Return the video `path` as a stimulus in `mode`, and its placement on the rig's screen.

    The frames are cached in `work_directory`. The lesions are those in `truth`, if it is given.
    """
    placement = _scan_video(work_directory, mode, path)
    lesion_boxes = _map_lesion_boxes(truth, placement) if truth else {}
    test_sequence = _build_test_sequence(placement.times_us, mode)

    # The warm-up shows the phantom in the video's picture area, so the appliance detects that area.
    phantom = create_phantom(mode)
    lesion_clip = render_clip(phantom, LESION_CLIP_START_S)
    wall_clip = render_clip(phantom, WALL_CLIP_START_S)
    area = placement.target_area
    lesion_indices = range(placement.frame_count, placement.frame_count + CLIP_FRAME_COUNT)
    wall_indices = range(lesion_indices.stop, lesion_indices.stop + CLIP_FRAME_COUNT)
    for cache_index, box in zip(lesion_indices, lesion_clip.boxes, strict=True):
        lesion_boxes[cache_index] = {PHANTOM_LESION_NAME: map_box(box, phantom.area, area)}

    def render_planes() -> Iterator[Pixels]:
        for frame in _read_deinterlaced_frames(path):
            yield _compose_screen(frame, frame.bounds, placement.target_bounds, mode)
        for plane in (*lesion_clip.planes, *wall_clip.planes):
            yield _compose_screen(Frame("YUYV", (plane,)), phantom.area, area, mode)

    stimulus = Stimulus(
        mode=mode,
        frame_cache=write_frame_cache(work_directory, mode, render_planes()),
        area=area,
        lesion_boxes=lesion_boxes,
        warm_up=create_ping_pong_sequence(lesion_indices),
        lead_in=create_ping_pong_sequence(wall_indices, mode.count_frames(LEAD_IN_S)),
        test_sequence=test_sequence,
        appearances=_find_appearances(lesion_boxes, test_sequence),
        info=StimulusInfo(name=path.name),
    )
    return stimulus, placement


def get_displayed_frames(run: LatencyRun, placement: VideoPlacement) -> list[DisplayedFrame]:
    """Return the markers that the appliance displayed in `run` at each video frame's midpoint.

    The boxes are in the pixels of the video at `placement`. The midpoint is the time at the rig's
    output, so an appliance that delays the video also has late markers.
    """
    capture, times_us = run.capture, placement.times_us
    midpoints_s = (times_us[:-1] + times_us[1:]) / 2e6
    midpoint_numbers = capture.test_frame_numbers.start + midpoints_s * run.stimulus.mode.fps
    sent_ns = np.interp(midpoint_numbers, np.arange(len(capture.sent_ns)), capture.sent_ns)
    received_ns = sent_ns + run.rig_delay_ms * 1e6
    arrival_indices = np.searchsorted(capture.arrived_ns, received_ns, "right") - 1
    frames = []
    for frame_number, arrival_index in enumerate(arrival_indices.tolist()):
        markers = []
        for marker in run.overlay.markers[arrival_index]:
            box = map_box(marker.box, placement.target_bounds, placement.source_bounds)
            markers.append(marker._replace(box=box.round_coordinates()))
        frames.append(
            DisplayedFrame(frame_number, int(times_us[frame_number]), markers, alert=False)
        )
    return frames

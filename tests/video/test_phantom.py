from functools import cache
from itertools import pairwise

import cv2
import numpy as np
import pytest

from appliance.common.boxes import Box
from appliance.detection.detector import Detector
from appliance.detection.model_card import SHIPPED_MODELS
from appliance.video.convert import convert_rgb_to_frame
from appliance.video.frame import PLANE_LAYOUTS
from appliance.video.phantom import Phantom
from appliance.video.phantom.lesion import LesionSprite
from appliance.video.phantom.screen import ProcessorScreen
from appliance.video.picture_area import PictureAreaTracker, find_picture_area

SEEDS = (0, 1, 2)


@cache
def get_phantom(seed):
    return Phantom(seed, fps=10.0, format="RGB")


def find_visible_frames(phantom, frame_count):
    """Return the numbers of the frames in which each lesion is visible."""
    visible_frames = {}
    for number in range(frame_count):
        for lesion in phantom.get_lesion_boxes(number):
            visible_frames.setdefault(lesion, []).append(number)
    return visible_frames


def test_frame_depends_only_on_seed_and_time():
    faster = Phantom(0, fps=30.0, format="RGB")
    for number in (1_000_025, 25, 0, 51):
        frame, faster_frame = get_phantom(0).render_frame(number), faster.render_frame(3 * number)
        assert frame.time_us == faster_frame.time_us == number * 100_000
        assert np.array_equal(frame.planes[0], faster_frame.planes[0])
        assert get_phantom(0).get_lesion_boxes(number) == faster.get_lesion_boxes(3 * number)
        assert not np.array_equal(frame.planes[0], get_phantom(1).render_frame(number).planes[0])


def test_iteration_ends_at_the_duration_and_consecutive_frames_differ():
    phantom = Phantom(size_wh=(720, 576), fps=60.0, duration_s=0.5)
    frames = list(phantom)
    assert [frame.number for frame in frames] == list(range(len(phantom))) == list(range(30))
    assert not any(np.array_equal(a.planes[0], b.planes[0]) for a, b in pairwise(frames))


def test_drawing_on_a_frame_does_not_affect_later_frames():
    get_phantom(0).render_frame(0).planes[0][:] = 255
    assert get_phantom(0).render_frame(0).planes[0][0, 0].max() < 30


@pytest.mark.parametrize("seed", SEEDS)
def test_lesions_start_early_and_have_gaps_that_allow_separate_tones(seed):
    visible_frames = find_visible_frames(get_phantom(seed), 600)
    assert list(visible_frames) == list(range(1, 10))
    assert visible_frames[1][0] < 30
    assert all(20 < len(frames) == frames[-1] - frames[0] + 1 for frames in visible_frames.values())
    assert all(later[0] - earlier[-1] > 35 for earlier, later in pairwise(visible_frames.values()))


@pytest.mark.parametrize("seed", SEEDS)
def test_ground_truth_boxes_bound_the_drawn_lesions(seed, monkeypatch):
    phantom = get_phantom(seed)
    for number in range(0, 200, 3):
        image = phantom.render_frame(number).planes[0]
        with monkeypatch.context() as patch:
            patch.setattr(LesionSprite, "draw_on", lambda *_: None)
            change = cv2.absdiff(image, phantom.render_frame(number).planes[0])
        mask = cv2.inRange(change, (0, 0, 0), (6, 6, 6)) ^ 255
        x, y, width, height = cv2.boundingRect(mask)
        changed = Box(x, y, x + width, y + height)
        # A lesion's shadow and blur extend slightly beyond its box.
        if not (boxes := list(phantom.get_lesion_boxes(number).values())):
            assert cv2.countNonZero(mask) < phantom.area.area / 200
        elif min(boxes[0].width, boxes[0].height) > 100:
            assert changed.compute_iou(boxes[0]) > 0.65
            assert changed.compute_intersection_area(boxes[0]) > 0.9 * boxes[0].area


@pytest.mark.parametrize("size_wh", [(720, 576), (1281, 1023), (1920, 1080), (3840, 2160)])
def test_picture_area_is_found_at_any_size(size_wh):
    phantom = Phantom(size_wh=size_wh)
    for number in (0, 75, 150):
        frame = phantom.render_frame(number)
        assert (frame.width, frame.height) == size_wh
        assert find_picture_area(frame).compute_iou(phantom.area) >= 0.95


def test_tracked_picture_area_is_constant():
    tracker = PictureAreaTracker()
    assert (
        len(
            {
                tracker.update_area(get_phantom(0).render_frame(number))
                for number in range(0, 200, 4)
            }
        )
        == 1
    )


@pytest.mark.parametrize("format", PLANE_LAYOUTS)
def test_every_pixel_format_shows_the_same_screen(format):
    image = get_phantom(0).render_frame(25).crop_planes(get_phantom(0).area)[0] // 2
    image[:, ::3] += 100  # fine grey stripes reveal any pixel that is out of order
    frame, rgb = (
        ProcessorScreen((720, 576), name).compose_frame(image) for name in (format, "RGB")
    )
    assert (frame.format, frame.width, frame.height) == (format, 720, 576)
    for plane, expected in zip(
        frame.planes, convert_rgb_to_frame(rgb.planes[0], format).planes, strict=True
    ):
        assert np.abs(plane.astype(int) - expected).mean() < 1.5


@pytest.mark.parametrize("model", SHIPPED_MODELS, ids=str)
@pytest.mark.parametrize("seed", SEEDS)
def test_shipped_models_find_every_lesion_with_few_false_positives(seed, model):
    phantom, detector = get_phantom(seed), Detector(model)
    score = detector.card.thresholds.balanced
    visible_frames = find_visible_frames(phantom, len(phantom))
    for lesion, frames in visible_frames.items():
        for number in frames[6:-6:3]:
            truth = phantom.get_lesion_boxes(number)[lesion]
            detections = detector.detect(phantom.render_frame(number), phantom.area, score)
            assert any(box.compute_iou(truth) > 0.5 for box, _ in detections), (lesion, number)
    negative_frames = [
        number for number in range(0, len(phantom), 3) if not phantom.get_lesion_boxes(number)
    ]
    false_positives = [
        n for n in negative_frames if detector.detect(phantom.render_frame(n), phantom.area, score)
    ]
    assert len(visible_frames) == 3
    assert len(false_positives) <= len(negative_frames) / 10

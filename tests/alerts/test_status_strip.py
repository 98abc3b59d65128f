import numpy as np
import pytest

from appliance.alerts.progress import CleansingGauge, ProcedureProgress
from appliance.alerts.status_strip import BAR_BACKGROUND, BLUE, ORANGE, draw_status_strip
from appliance.common.boxes import Box
from appliance.records.enums import SystemState
from appliance.video.convert import convert_rgb_to_frame

AREA = Box(548, 0, 1900, 1080)


@pytest.mark.parametrize(("clean", "grade", "colour"), [(0.3, 0, ORANGE), (0.95, 3, BLUE)])
def test_gauge_bar_shows_the_clean_fraction_outside_the_picture_area(clean, grade, colour):
    frame = convert_rgb_to_frame(np.zeros((1080, 1920, 3), np.uint8), "RGB")
    progress = ProcedureProgress(CleansingGauge(clean, grade, True), 61, "right", "Caecum marked")
    lines = draw_status_strip(frame, AREA, SystemState("detecting"), "12:00:00", (), 0, progress)
    row = frame.crop_planes(lines[2])[0][-3]
    filled, empty = (
        (row == bar_colour).all(axis=1).sum() for bar_colour in (colour, BAR_BACKGROUND)
    )
    assert filled / (filled + empty) == pytest.approx(clean, abs=0.01)
    assert len(lines) == 5
    assert not frame.crop_planes(AREA)[0].any()

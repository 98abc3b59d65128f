"""The shared-memory frame ring."""

import os
from dataclasses import replace

import numpy as np
import pytest

from appliance.daemon.frame_ring import SLOT_COUNT, FrameRing
from appliance.video.convert import convert_rgb_to_frame


@pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="needs a Python with memfd_create")
def test_reader_gets_a_complete_frame_or_none():
    writer = FrameRing()
    reader = FrameRing(writer.descriptor)
    image = np.random.default_rng(0).integers(0, 255, (48, 64, 3), np.uint8)
    frame = convert_rgb_to_frame(image, "NV12")
    handles = [writer.publish_frame(replace(frame, number=n)) for n in range(SLOT_COUNT + 1)]
    assert reader.fetch_frame(handles[0]) is None
    assert all(map(np.array_equal, reader.fetch_frame(handles[-1]).planes, frame.planes))

"""The display that writes to a file."""

import pytest

from appliance.common.errors import DeviceError
from appliance.daemon.video.file_video import FileSink


@pytest.mark.parametrize("name", ["x.bin", "x.wav", "x"])
def test_file_sink_reports_a_container_that_cannot_hold_video(tmp_path, name):
    sink = FileSink(tmp_path / name)
    sink.close()
    with pytest.raises(DeviceError, match=f"{name} cannot hold H.264"):
        sink.check_health()

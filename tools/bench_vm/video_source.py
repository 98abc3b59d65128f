"""The virtual video processor: phantom frames on vivid's HDMI output, looped back to its input."""

from fractions import Fraction
from functools import cache
from typing import Literal

from appliance.common.boxes import Box
from appliance.detection.detector import Detector
from appliance.detection.model_card import SMALL_MODEL
from appliance.devices.device_info import DeviceMode
from appliance.video.convert import convert_rgb_to_frame
from appliance.video.frame import ColourMatrix, Pixels
from appliance.video.phantom import Phantom
from tools.bench_vm.machine import VirtualMachine

SceneName = Literal["mucosa", "polyp"]

CAPTURE_DEVICE = "/dev/v4l/by-path/platform-vivid.0-video-index0"
OUTPUT_DEVICE = "/dev/v4l/by-path/platform-vivid.0-video-index1"
VGA = DeviceMode(640, 480, Fraction(60))
HD_INTERLACED = DeviceMode(1920, 1080, Fraction(50), interlaced=True)
# Indices in vivid's two lists of DV timings.
OUTPUT_TIMING_INDICES = {VGA: 0, HD_INTERLACED: 11}
CAPTURE_TIMING_INDICES = {VGA: 0, HD_INTERLACED: 13}
# Values of vivid's control dv_timings_signal_mode.
NO_SIGNAL, SELECTED_TIMINGS = 1, 4
# Disable the text overlay, and drop frames to reduce the emulator's load.
LOOPBACK_CONTROLS = "loop_video=1,osd_text_mode=2,percentage_of_dropped_buffers=40"
PLAY_OPTIONS = "--silent --stream-out-mmap --stream-loop --stream-from /run/frames"
PLAY_COMMAND = f"v4l2-ctl -d {OUTPUT_DEVICE} {PLAY_OPTIONS}"


@cache
def _select_frame_numbers() -> dict[SceneName, int]:
    """Return the frames that the model classifies most confidently, since it is not under test."""
    phantom, detector = Phantom(size_wh=VGA[:2]), Detector(SMALL_MODEL)

    def compute_top_score(number: int) -> float:
        detections = detector.detect(phantom.render_frame(number), phantom.area, 0.01)
        return detections[0].score if detections else 0

    numbers = range(0, len(phantom), 15)
    polyp_numbers = [number for number in numbers if phantom.get_lesion_boxes(number)]
    mucosa_numbers = [number for number in numbers if number not in polyp_numbers]
    return {
        "mucosa": min(mucosa_numbers, key=compute_top_score),
        "polyp": max(polyp_numbers, key=compute_top_score),
    }


class VirtualVideoSource:
    """The HDMI source of `machine`. `images` are its RGB frames, with `lesion_boxes`."""

    def __init__(self, machine: VirtualMachine) -> None:
        self.images: list[Pixels] = []
        self.lesion_boxes: list[Box] = []
        self._machine, self._mode = machine, VGA

    def start(self, mode: DeviceMode = VGA) -> None:
        """Play the mucosa scene in `mode`, which the appliance sees after `connect_cable`."""
        self._mode = mode
        self._machine.run_shell(f"v4l2-ctl -d {CAPTURE_DEVICE} -c loop_video=0")
        self.stop()
        self.show_scene("mucosa")
        self._machine.run_shell(
            f"v4l2-ctl -d {OUTPUT_DEVICE} --set-dv-bt-timings index={OUTPUT_TIMING_INDICES[mode]}\n"
            f"v4l2-ctl -d {CAPTURE_DEVICE} -c {LOOPBACK_CONTROLS}\n"
            f"systemd-run -q -G -u video-source -p StandardOutput=null {PLAY_COMMAND}"
        )

    def stop(self) -> None:
        """Stop playing frames."""
        self._machine.run_shell("systemctl stop video-source || true; rm -f /run/frames")

    def connect_cable(self) -> None:
        """Make the capture card report a signal in the current mode."""
        self._set_signal_mode(SELECTED_TIMINGS)

    def disconnect_cable(self) -> None:
        """Make the capture card report no signal."""
        self._set_signal_mode(NO_SIGNAL)

    def show_scene(self, scene: SceneName) -> None:
        """Alternate two frames of `scene`. With one, the appliance would report a still image."""
        phantom = Phantom(size_wh=self._mode[:2], format="RGB")
        number = _select_frame_numbers()[scene]
        self.images = [phantom.render_frame(number + offset).planes[0] for offset in (0, 1)]
        self.lesion_boxes = list(phantom.get_lesion_boxes(number).values())
        matrix: ColourMatrix = "bt601" if self._mode.height < 720 else "bt709"  # as vivid declares
        planes = [convert_rgb_to_frame(image, "YUYV", matrix).planes[0] for image in self.images]
        if self._mode.interlaced:
            planes = [planes[0][0::2], planes[1][1::2]]
        data = b"".join(plane.tobytes() for plane in planes)
        (self._machine.shared_directory / "frames").write_bytes(data)
        self._machine.run_shell("dd if=/mnt/frames of=/run/frames bs=4M conv=notrunc")

    def _set_signal_mode(self, signal_mode: int) -> None:
        timing_index = CAPTURE_TIMING_INDICES[self._mode]
        controls = f"dv_timings={timing_index},dv_timings_signal_mode={signal_mode}"
        self._machine.run_shell(f"v4l2-ctl -d {CAPTURE_DEVICE} -c {controls}")

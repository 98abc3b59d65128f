"""Devices are disconnected, reconnected and reconfigured. The appliance must recover by itself."""

from tools.bench_vm import expected_texts
from tools.bench_vm.bench import RECOVERY_TIMEOUT_S, VirtualBench, check_condition
from tools.bench_vm.video_source import CAPTURE_DEVICE, HD_INTERLACED, VGA

MONITOR_STATUS_PATH = "/sys/class/drm/card0-Virtual-1/status"
DRIVERS_DIRECTORY = "/sys/bus/platform/drivers"
REMOVE_CARD_SCRIPT = f"echo vivid.0 >{DRIVERS_DIRECTORY}/vivid/unbind; test ! -e {CAPTURE_DEVICE}"
SPEAKER_NAME = "plughw:CARD=Loopback,DEV=0"


def _expect_signal_loss(bench: VirtualBench) -> None:
    bench.expect_fault_screen(1)
    bench.expect_tone("fault", 2.5)
    bench.expect_record("state", 3, state="no signal")


def _expect_recovery(bench: VirtualBench) -> None:
    bench.expect_marker(RECOVERY_TIMEOUT_S)
    bench.expect_record("state", RECOVERY_TIMEOUT_S + 1, state="detecting")
    bench.record_fault_end()


def _reconnect_capture_card(bench: VirtualBench) -> None:
    bench.source.stop()
    bench.begin_step("Reconnect the capture card")
    bench.run_shell(f"echo vivid.0 >{DRIVERS_DIRECTORY}/vivid/bind; udevadm wait {CAPTURE_DEVICE}")
    bench.source.disconnect_cable()
    bench.source.start()
    bench.begin_step("Connect the video cable")
    bench.source.connect_cable()
    _expect_recovery(bench)


def check_signal_loss(bench: VirtualBench) -> None:
    """Disconnect the video cable of `bench`, and expect a fault and then recovery."""
    bench.ensure_steady_state()
    bench.begin_step("Disconnect the video cable")
    bench.source.disconnect_cable()
    _expect_signal_loss(bench)
    bench.begin_step("Reconnect the video cable")
    bench.source.connect_cable()
    _expect_recovery(bench)


def check_capture_card_hotplug(bench: VirtualBench) -> None:
    """Remove the capture card of `bench`, and expect a fault and then recovery."""
    bench.ensure_steady_state()
    bench.begin_step("Disconnect the capture card")
    bench.run_shell(REMOVE_CARD_SCRIPT)
    _expect_signal_loss(bench)
    _reconnect_capture_card(bench)


def check_mode_change(bench: VirtualBench) -> None:
    """Change the source of `bench` to 1080i and back, and expect markers in each mode."""
    bench.ensure_steady_state()
    for mode in (HD_INTERLACED, VGA):
        bench.source.start(mode)
        bench.begin_step(f"Change the video mode to {mode}")
        bench.source.connect_cable()
        bench.expect_record("video", RECOVERY_TIMEOUT_S, width=mode.width, height=mode.height)
        bench.expect_marker(RECOVERY_TIMEOUT_S)
    bench.record_fault_end()


def check_monitor_hotplug(bench: VirtualBench) -> None:
    """Disconnect the monitor of `bench`, and expect a journal note and then recovery."""
    bench.ensure_steady_state()
    bench.begin_step("Disconnect the monitor")
    bench.run_shell(f"echo off >{MONITOR_STATUS_PATH}")
    bench.expect_record("note", 1.5, topic="sink", text=f"{expected_texts.NO_MONITOR}Virtual-1")
    bench.wait_until("the daemon releases the display", lambda: not bench.is_source_visible(), 2)
    bench.begin_step("Reconnect the monitor")
    bench.run_shell(f"echo detect >{MONITOR_STATUS_PATH}")
    bench.expect_marker(RECOVERY_TIMEOUT_S)
    bench.expect_record("note", RECOVERY_TIMEOUT_S + 2, topic="sink", text="kms:Virtual-1")


def check_speaker_hotplug(bench: VirtualBench) -> None:
    """Remove the speaker of `bench`, and expect uninterrupted video and then working tones."""
    bench.ensure_steady_state()
    bench.begin_step("Disconnect the speaker")
    bench.run_shell(
        f"systemctl stop audio-recorder; echo snd_aloop.0 >{DRIVERS_DIRECTORY}/snd_aloop/unbind"
    )
    bench.expect_record("note", 2, topic="speaker")
    bench.expect_marker(0)
    bench.begin_step("Reconnect the speaker")
    bench.run_shell(f"echo snd_aloop.0 >{DRIVERS_DIRECTORY}/snd_aloop/bind")
    bench.wait_until(
        "the audio stream is running",
        lambda: "RUNNING" in bench.run_shell("cat /proc/asound/Loopback/pcm0p/sub0/status"),
        RECOVERY_TIMEOUT_S,
    )
    bench.expect_record("note", RECOVERY_TIMEOUT_S + 2, topic="speaker", text=SPEAKER_NAME)
    bench.start_audio_recorder()
    check_signal_loss(bench)


def check_capture_mode_selection(bench: VirtualBench) -> None:
    """Switch `bench` to vivid's webcam input, which lists modes as a USB capture device does."""
    bench.ensure_steady_state()
    bench.begin_step("Switch the capture card to its webcam input")
    bench.source.disconnect_cable()
    bench.run_shell(f"until v4l2-ctl -d {CAPTURE_DEVICE} --set-input 1; do sleep .1; done")
    bench.expect_record("video", RECOVERY_TIMEOUT_S, width=640, height=480, format="YUYV")
    parameters = bench.run_shell(f"v4l2-ctl -d {CAPTURE_DEVICE} --get-parm")
    check_condition("25.000" in parameters, "the largest mode of at least 24 fps is selected")
    bench.run_shell(REMOVE_CARD_SCRIPT)
    _reconnect_capture_card(bench)

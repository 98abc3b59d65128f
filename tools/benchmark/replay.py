"""`replay --no-video` against single-threaded decoding and against Ultralytics, on one file."""

import sys
from collections.abc import Iterator
from pathlib import Path

from appliance.video.phantom import Phantom
from tools.benchmark.context import BenchmarkContext
from tools.benchmark.peer import start_ultralytics
from tools.benchmark.synthetic_video import get_video
from tools.benchmark.targets import TargetResult, check_maximum, check_minimum

RUN_COUNT, MAX_TIME_RATIO = 2, 1.5
PEER_INPUT_SIZE, MIN_SPEEDUP = 288, 2.0
DECODE_SCRIPT = """
import sys, av
with av.open(sys.argv[1]) as container:
    container.streams.video[0].codec_context.thread_count = 1
    print(sum(1 for _ in container.decode(video=0)))
"""


def _report_time_ratio(context: BenchmarkContext, video: Path) -> float:
    """Print and return the fastest replay time divided by the fastest decoding time."""
    arguments = ("replay", video, "--out=replay", "--no-video", *context.detector_options)
    decode_runs, replay_runs = [], []
    for _ in range(RUN_COUNT):
        decode_runs.append(context.measure_process(sys.executable, "-c", DECODE_SCRIPT, video))
        replay_runs.append(context.measure_command(*arguments))
    decode, replay = min(decode_runs), min(replay_runs)
    frame_count, ratio = int(decode.stdout), replay.duration_s / decode.duration_s
    print(
        f"{video.name:<20}{frame_count:>8}{video.stat().st_size / frame_count / 1000:>14.0f}"
        f"{decode.duration_s:>11.2f}{replay.duration_s:>11.2f}{replay.cpu_s:>8.2f}{ratio:>7.2f}"
    )
    return ratio


def _benchmark_model(context: BenchmarkContext) -> Iterator[TargetResult]:
    print(
        f"{context.model or 'cascade'!s:<20}"
        "  frames  kB per frame  decode, s  replay, s  CPU, s  ratio"
    )
    if not context.video:
        _report_time_ratio(context, get_video(context, 576, 30))
        _report_time_ratio(context, get_video(context, 1080))
    video = context.video or get_video(context, 1080, 60)
    ratio = _report_time_ratio(context, video)
    if not context.cpu_time:  # replay uses several cores, and the target is for wall time
        name = f"replay --no-video of {video.name}: time relative to decoding"
        yield check_maximum(name, ratio, MAX_TIME_RATIO, "×")


def compare_with_peer(context: BenchmarkContext) -> TargetResult:
    """Return the speed of a replay with the options of `context`, relative to Ultralytics.

    Endowatch's time includes its start-up and its journal. The peer's includes neither.
    """
    clip = get_video(context, 1080, fps=60)
    video = context.video or get_video(context, 1080, 30, fps=60)
    calibration_frame = Phantom(size_wh=(640, 360), format="BGR").render_frame(0)
    with start_ultralytics(context, calibration_frame.planes[0][None], PEER_INPUT_SIZE, 1) as peers:
        for run_round in peers.values():
            run_round()  # loads the export
        fastest_name = min(peers, key=lambda name: peers[name](clip))
        peer_ms = peers[fastest_name](video)
    arguments = ("replay", video, "--out=replay", "--no-video", *context.detector_options)
    replay = context.measure_command(*arguments)
    frame_count = int(replay.stdout.partition(",")[0].removeprefix("Frames:"))
    replay_ms = replay.duration_s * 1000 / frame_count
    print(f"{video.name}, ms per frame: Endowatch {replay_ms:.1f}, {fastest_name} {peer_ms:.1f}")
    name = f"replay --no-video of {video.name}: speed relative to Ultralytics' fastest export"
    return check_minimum(name, peer_ms / replay_ms, MIN_SPEEDUP, "×")


def run_benchmark(context: BenchmarkContext) -> Iterator[TargetResult]:
    """Print the timings for the options in `context`, and yield the results."""
    yield from _benchmark_model(context)
    if context.use_peer and not context.cpu_time:
        yield compare_with_peer(context)

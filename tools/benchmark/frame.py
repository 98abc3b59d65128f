"""The cost of one frame, from memory to the rendered copy and its journal record.

Short rounds of the frame loop alternate on one core with the bare inference call and with
Ultralytics, so that background load affects all of them equally. Results are medians of the rounds.
The stages are:

    area     finding the picture area
    resize   resizing, and conversion to RGB
    infer    the inference call, with the CPU caches as the other stages leave them
    decode   from logits to boxes
    scene    scene classification, and cleansing where it is enabled
    process  signal status, procedure, debouncer and journal (the daemon syncs in another process)
    render   the copy for the display, comb detection, the status strip and the marker
"""

import gc
import os
import time
import timeit
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice
from pathlib import Path
from statistics import median

import cv2
import numpy as np

from appliance.cleansing.grader import CleansingGrader
from appliance.cleansing.lookup_table import CLEAN_VALUE, build_lookup_table, classify_pixels
from appliance.cleansing.pixel_masks import compute_colour_mask
from appliance.cleansing.profile import load_profile
from appliance.detection.detector import Detector
from appliance.detection.scene_classifier import classify_scene
from appliance.pipeline.sampling import create_cleansing_sampler
from appliance.video.convert import convert_rgb_to_frame
from appliance.video.frame import Frame, Pixels
from appliance.video.image_files import find_images, read_image
from appliance.video.interlacing import INTERLACED_HEIGHTS
from appliance.video.picture_area import get_still_image_area
from appliance.video.resize import crop_and_resize
from tools.benchmark.context import BenchmarkContext, BenchmarkError
from tools.benchmark.frame_timing import (
    StageTimer,
    TimedFrameLoop,
    TimedRuntime,
    cycle_frames,
    open_temporary_journal,
)
from tools.benchmark.peer import PeerRounds, start_ultralytics
from tools.benchmark.synthetic_video import get_widescreen_size
from tools.benchmark.targets import TargetResult, check_maximum, check_minimum
from tools.phantom_frames import generate_lesion_frames

IMAGE_COUNT = 12  # too many to stay in the CPU cache
FPS, FRAMES_PER_ROUND, INFERENCES_PER_ROUND, CLEANSING_ROUND_S = 60, 60, 200, 2
HD_HEIGHT, CLASSIFIED_PIXEL_COUNT = 1080, 200_000
MIN_SPEEDUP, MAX_INFERENCE_P99_MS, MAX_CLEANSING_OVERHEAD_MS = 2, 12, 0.3
STAGES = ("area", "resize", "infer", "decode", "scene", "process", "render")
COLUMNS = (*STAGES, "total", "bare", "overhead")


class FrameBenchmark:
    """Times the frame loop with the model and the runtime of `context`."""

    def __init__(self, context: BenchmarkContext) -> None:
        self._context, self._timer = context, StageTimer(context.get_time_s)
        self._runtime = TimedRuntime(Detector(context.model, context.runtime).runtime, self._timer)
        self._detector = Detector(context.model, self._runtime)

    def print_header(self) -> None:
        """Print the model, the runtime and the column names."""
        model = f"Model {self._context.model}, input {self._detector.card.size}"
        print(f"{model}, {self._runtime.name} {self._runtime.version}; ms per frame")
        print(" " * 12 + "".join(f"{column:>9}" for column in COLUMNS))

    def report_medians(
        self, title: str, frames: list[Frame], peers: PeerRounds | None = None
    ) -> dict[str, float]:
        """Print the row `title`, and return the ms per frame of `frames` by column and by peer."""
        peers, stream, rounds = peers or {}, cycle_frames(frames, FPS), []
        with open_temporary_journal(durable=False) as journal:
            loop = TimedFrameLoop(self._detector, journal, frames[0].copy(), self._timer)
            for _ in range(self._context.round_count + 1):  # the first round is a warm-up
                times_ms = self._run_round(loop, list(islice(stream, FRAMES_PER_ROUND)))
                rounds.append(times_ms | {name: run_round() for name, run_round in peers.items()})
        medians_ms = {name: median(times[name] for times in rounds[1:]) for name in rounds[0]}
        print(f"{title:12}" + "".join(f"{medians_ms[column]:9.2f}" for column in COLUMNS))
        for name in peers:
            print(f"  {name:73}{medians_ms[name]:9.2f}")
        return medians_ms

    def compare_with_inference(self, images: list[Pixels]) -> Iterator[TargetResult]:
        """Yield the overhead on `images`: of the slowest format, and of the first if interlaced."""
        height, formats = len(images[0]), self._context.formats
        max_overhead_ms = 1 if height <= HD_HEIGHT else 2
        overheads_ms = {}
        for format in formats:
            medians_ms = self.report_medians(f"{height}p {format}", _convert_images(images, format))
            overheads_ms[format] = medians_ms["overhead"]
        slowest = max(formats, key=overheads_ms.__getitem__)
        name = f"{height}p frame: overhead over bare inference, slowest format ({slowest})"
        yield check_maximum(name, overheads_ms[slowest], max_overhead_ms, " ms")
        if height in INTERLACED_HEIGHTS:
            title, progressive = f"{height}i {formats[0]}", _convert_images(images, formats[0])
            frames = [replace(frame, field_order="top-first") for frame in progressive]
            overhead_ms = self.report_medians(title, frames)["overhead"]
            name = f"{title} frame: overhead over bare inference"
            yield check_maximum(name, overhead_ms, max_overhead_ms, " ms")

    def compare_with_peer(self, images: list[Pixels]) -> TargetResult:
        """Return the speed on `images` relative to the fastest export of Ultralytics."""
        format, input_size = self._context.formats[0], self._detector.card.size
        title, images_bgr = f"{len(images[0])}p {format}", np.stack(images)[..., ::-1]
        with start_ultralytics(self._context, images_bgr, input_size, FRAMES_PER_ROUND) as peers:
            medians_ms = self.report_medians(title, _convert_images(images, format), peers)
        speedup = min(medians_ms[name] for name in peers) / medians_ms["total"]
        name = f"{title} frame: speed relative to Ultralytics' fastest export"
        return check_minimum(name, speedup, MIN_SPEEDUP, "×")

    def measure_inference(self) -> TargetResult:
        """Return the 99th percentile of the bare inference time."""
        timer = timeit.Timer(self._runtime.repeat_inference, gc.enable, self._context.get_time_s)
        times_s = timer.repeat(INFERENCES_PER_ROUND * self._context.round_count, number=1)
        median_ms, p99_ms = np.percentile(times_s, (50, 99)) * 1000
        print(f"{len(times_s)} bare calls: median {median_ms:.2f}, p99 {p99_ms:.2f}\n")
        name = f"Inference ({self._context.model}): p99"
        return check_maximum(name, float(p99_ms), MAX_INFERENCE_P99_MS, " ms")

    def _run_round(self, loop: TimedFrameLoop, frames: list[Frame]) -> dict[str, float]:
        self._timer.reset()
        for frame in frames:
            output = loop.handle_frame(frame)
            if frame.number > FPS // 2 and not output.displayed.markers:
                raise BenchmarkError(f"frame {frame.number} has no marker, so its time is too low")
        for _ in frames:
            self._runtime.repeat_inference()
        self._timer.end_stage("bare")
        times_ms = {name: total / len(frames) for name, total in self._timer.totals_ms.items()}
        total_ms = sum(times_ms[stage] for stage in STAGES)
        return times_ms | {"total": total_ms, "overhead": total_ms - times_ms["bare"]}


def measure_cleansing_overhead_ms(
    context: BenchmarkContext, frames: list[Frame], fps: int
) -> float:
    """Return the mean CPU time that cleansing adds to each of `frames`, played at `fps`.

    Two loops, with and without cleansing, alternate on the same frames. The detector of `context`
    runs in both, untimed, so that the CPU caches are as cold as in the daemon.
    """
    detector, timer = Detector(context.model, context.runtime), StageTimer(time.thread_time)
    stream, frames_per_round, overheads_ms = cycle_frames(frames, fps), CLEANSING_ROUND_S * fps, []

    def get_post_detection_ms() -> float:
        return sum(timer.totals_ms[stage] for stage in ("scene", "process", "render"))

    with open_temporary_journal(True) as journal, open_temporary_journal(True) as plain_journal:
        sampler = create_cleansing_sampler("colonoscope")
        graded_loop = TimedFrameLoop(detector, journal, frames[0].copy(), timer, sampler)
        plain_loop = TimedFrameLoop(detector, plain_journal, frames[0].copy(), timer)
        for _ in range(context.round_count + 1):  # the first round is a warm-up
            overhead_ms = 0.0
            for frame in islice(stream, frames_per_round):
                timer.reset()
                gauge = graded_loop.handle_frame(frame).progress.gauge
                overhead_ms += get_post_detection_ms()
                timer.reset()
                plain_loop.handle_frame(frame)
                overhead_ms -= get_post_detection_ms()
            overheads_ms.append(overhead_ms / frames_per_round)
    if gauge is None or gauge.clean is None:
        raise BenchmarkError("no frame was graded, so the cleansing time is too low")
    return median(overheads_ms[1:])


def _measure_cpu_ms(function: Callable[[], object], call_count: int = 1) -> float:
    return timeit.timeit(function, timer=time.process_time, number=call_count) * 1000 / call_count


def _report_lookup_table(data_directory: Path) -> None:
    """Print the speed and the agreement of the colour table and the SVM that it replaces."""
    # These import scikit-learn, which only this measurement needs.
    from appliance.cleansing.training import extract_kernel, train_svm
    from tools.cleansing import datasets

    model = train_svm(datasets.load_annotations(data_directory, "colonoscope"))
    shipped = load_profile()
    svm = shipped.svm.model_copy(update={"kernel": extract_kernel(model)})
    profile = shipped.model_copy(update={"svm": svm})
    build_lookup_table.cache_clear()  # the shipped profile's table is cached, and may be equal
    build_ms = _measure_cpu_ms(lambda: build_lookup_table(profile, "svm"))
    print(f"Building the table: {build_ms:.0f} ms")
    table = build_lookup_table(profile, "svm")
    paths = (frame.path for frame in datasets.load_hyperkvasir_frames(data_directory))
    images = (read_image(path).planes[0][::4, ::4, ::-1] for path in paths)
    usable = np.concatenate([rgb[compute_colour_mask(rgb.copy()) > 0] for rgb in images])
    pixels = np.random.default_rng(0).choice(usable, CLASSIFIED_PIXEL_COUNT)
    distances = np.empty(len(pixels))
    svm_ms = _measure_cpu_ms(lambda: np.copyto(distances, model.decision_function(pixels)))
    table_ms = _measure_cpu_ms(lambda: classify_pixels(table, pixels[None]), 20)
    is_equal = (classify_pixels(table, pixels[None])[0] > CLEAN_VALUE / 2) == (distances > 0)
    print(
        f"{len(pixels):,} real pixels: {is_equal.mean():.3%} agree; SVM {svm_ms:.0f} ms,"
        f" table {table_ms:.2f} ms, {svm_ms / table_ms:,.0f} times as fast"
    )


def _report_grading_time(data_directory: Path) -> None:
    """Print the time to grade a real screen. The screens alternate, so none is in the CPU cache."""
    inputs, grader = [], CleansingGrader(load_profile(), classify_scene)
    for image in map(read_image, find_images([data_directory / "screens"])):
        resized = crop_and_resize(image, image.bounds, get_widescreen_size(HD_HEIGHT))
        screen = convert_rgb_to_frame(resized, "YUYV")
        inputs.append((screen, get_still_image_area(screen)))
    total_ms = _measure_cpu_ms(lambda: [grader.measure_frame(*pair) for pair in inputs], 20)
    print(f"Grading one 1080p YUYV screen: {total_ms / len(inputs):.2f} ms")


def _benchmark_cleansing(context: BenchmarkContext) -> Iterator[TargetResult]:
    frames = generate_lesion_frames(get_widescreen_size(HD_HEIGHT), FPS, "YUYV", IMAGE_COUNT)
    for fps in (60, 25):
        overhead_ms = measure_cleansing_overhead_ms(context, frames, fps)
        name = f"1080p{fps} frame: mean overhead of cleansing"
        yield check_maximum(name, overhead_ms, MAX_CLEANSING_OVERHEAD_MS, " ms")
    if context.data_directory:
        _report_lookup_table(context.data_directory)
        _report_grading_time(context.data_directory)


def _convert_images(images: list[Pixels], format: str) -> list[Frame]:
    return [convert_rgb_to_frame(image, format) for image in images]


def _render_images(height: int) -> list[Pixels]:
    frames = generate_lesion_frames(get_widescreen_size(height), FPS, "RGB", IMAGE_COUNT)
    return [frame.planes[0] for frame in frames]


@contextmanager
def _pin_to_one_core() -> Iterator[None]:
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)


def run_benchmark(context: BenchmarkContext) -> Iterator[TargetResult]:
    """Print the timings for the options in `context`, and yield the results with targets.

    The small model, which is comparable to YOLOv5n, is timed on every input, and the large on one.
    """
    first_context, *other_contexts = context.split_by_model()
    with _pin_to_one_core():
        benchmark = FrameBenchmark(first_context)
        benchmark.print_header()
        for height in context.heights:
            images = _render_images(height)
            yield from benchmark.compare_with_inference(images)
            if context.use_peer and height == HD_HEIGHT:
                yield benchmark.compare_with_peer(images)
        yield benchmark.measure_inference()
        height = min(context.heights, key=lambda height: abs(height - HD_HEIGHT))
        for benchmark in map(FrameBenchmark, other_contexts):
            benchmark.print_header()
            frames = _convert_images(_render_images(height), context.formats[0])
            benchmark.report_medians(f"{height}p {context.formats[0]}", frames)
            yield benchmark.measure_inference()
        if HD_HEIGHT in context.heights:
            yield from _benchmark_cleansing(context)

"""Runs the product's `FrameAnalyzer` and `FramePipeline` in one process, and times each stage."""

import pickle
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from appliance.detection.detector import Detector
from appliance.detection.runtimes import Runtime
from appliance.journal.store import Journal
from appliance.pipeline.analyzer import CleansingStage, FrameAnalyzer
from appliance.pipeline.frame_output import FrameOutput
from appliance.pipeline.frame_pipeline import FramePipeline
from appliance.settings.schema import Settings
from appliance.video.frame import Frame


class StageTimer:
    """Accumulates the time of each stage in `totals_ms`, as measured by `get_time_s`."""

    def __init__(self, get_time_s: Callable[[], float]) -> None:
        self.totals_ms: dict[str, float] = defaultdict(float)
        self._get_time_s = get_time_s
        self._stage_start_s = get_time_s()

    def reset(self) -> None:
        """Clear the totals, and start the first stage."""
        self.totals_ms.clear()
        self._stage_start_s = self._get_time_s()

    def end_stage(self, name: str) -> None:
        """Add the time since the previous call to the stage `name`, and start the next stage."""
        now_s = self._get_time_s()
        self.totals_ms[name] += (now_s - self._stage_start_s) * 1000
        self._stage_start_s = now_s


class TimedRuntime:
    """Wraps `runtime`, and ends the stages `resize` and `infer` of `timer` around each call."""

    def __init__(self, runtime: Runtime, timer: StageTimer) -> None:
        self.name, self.version, self.input = runtime.name, runtime.version, runtime.input
        self._runtime, self._timer = runtime, timer
        self._last_input: Any = None

    def run_inference(self, image: Any) -> tuple[Any, ...]:
        """Return the wrapped runtime's outputs for `image`."""
        self._last_input = image
        self._timer.end_stage("resize")
        output = self._runtime.run_inference(image)
        self._timer.end_stage("infer")
        return output

    def repeat_inference(self) -> None:
        """Run the wrapped runtime on the last input, without the timer."""
        self._runtime.run_inference(self._last_input)


class TimedFrameLoop:
    """Processes and renders the frames of one procedure, and ends each stage of `timer`.

    Args:
        detector: The detector. It ends two stages itself if its runtime is a `TimedRuntime`.
        journal: Stores the records, and must have an open procedure.
        canvas: Substitutes for the display's buffer.
        timer: Receives the stages.
        cleansing_sampler: Grades the frames, or None to omit cleansing.
    """

    def __init__(
        self,
        detector: Detector,
        journal: Journal,
        canvas: Frame,
        timer: StageTimer,
        cleansing_sampler: CleansingStage | None = None,
    ) -> None:
        self._detector, self._journal, self._canvas, self._timer = detector, journal, canvas, timer
        self._analyzer = FrameAnalyzer(detector, cleansing_sampler=cleansing_sampler)
        self._pipeline = FramePipeline(Settings(), detector.card.thresholds, single_procedure=True)

    def handle_frame(self, frame: Frame) -> FrameOutput:
        """Analyse, process, journal and render `frame`, and return the pipeline's output."""
        prepared = self._analyzer.prepare_frame(frame)
        self._timer.end_stage("area")
        detections = self._detector.detect_lesions(frame, prepared.area)
        self._timer.end_stage("decode")
        analyses = list(self._analyzer.complete_analysis(prepared, detections))
        # In the daemon, a cleansing result is an additional IPC message.
        analyses[1:] = [pickle.loads(pickle.dumps(analysis)) for analysis in analyses[1:]]
        self._timer.end_stage("scene")
        output = self._pipeline.process_frame(frame, analyses)
        for record in output.records:
            assert not isinstance(record, str)  # a single procedure has no boundaries
            self._journal.write(record)
        self._timer.end_stage("process")
        clock_text = f"0:{frame.time_us // 1_000_000 % 60:02}"
        self._pipeline.render_frame(frame, self._canvas, output, clock_text)
        self._timer.end_stage("render")
        return output


@contextmanager
def open_temporary_journal(durable: bool) -> Iterator[Journal]:
    """Yield a journal with an open procedure. It syncs each write if `durable` is true."""
    with (
        tempfile.TemporaryDirectory() as directory,
        closing(Journal(Path(directory), durable=durable)) as journal,
    ):
        journal.open_procedure()
        yield journal


def cycle_frames(frames: Sequence[Frame], fps: int) -> Iterator[Frame]:
    """Yield `frames` repeatedly, with consecutive numbers and with timestamps at `fps`."""
    for number in count():
        yield replace(frames[number % len(frames)], number=number, time_us=number * 10**6 // fps)

"""The file input and output around `FramePipeline`."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import cv2

from appliance import __version__
from appliance.common.files import find_unused_numbered_path
from appliance.detection.cascade import Cascade
from appliance.detection.verifiers import BackgroundVerifier, InlineVerifier
from appliance.endotest.markers_csv import HEADER, format_marker_rows
from appliance.journal.clock import read_system_clock
from appliance.journal.store import Journal
from appliance.pipeline.analysis import FrameAnalysis
from appliance.pipeline.analyzer import CleansingStage, FrameAnalyzer, VerificationStage
from appliance.pipeline.feed_monitor import FEED_FAULTS
from appliance.pipeline.frame_output import FrameOutput, PipelineRecord
from appliance.pipeline.frame_pipeline import FramePipeline
from appliance.procedure.commands import ScheduledCommand
from appliance.records.events import ModelRecord, SettingsRecord, StartupRecord
from appliance.replay.analysis_scheduling import analyze_every_frame, analyze_in_real_time
from appliance.replay.overlay_writer import OverlayWriter
from appliance.settings.schema import Settings
from appliance.video.frame import Frame

OUTPUT_NAMES = ("overlay.mp4", "markers.csv", "journal", "report.html")


@dataclass
class ReplayStatistics:
    """The numbers of frames, analysed frames and alerts in a replay, and its markers' track IDs.

    `feed_faults` gives the timestamp at which each fault of the video was first reported.
    """

    frame_count: int = 0
    analysed_count: int = 0
    alert_count: int = 0
    track_ids: set[int] = field(default_factory=set)
    feed_faults: dict[str, int] = field(default_factory=dict)

    def add_frame(self, analyses: Sequence[FrameAnalysis], output: FrameOutput) -> None:
        """Count one frame, which was processed with `analyses` and gave `output`."""
        self.frame_count += 1
        self.analysed_count += sum(analysis.detections is not None for analysis in analyses)
        if output.displayed.alert:
            self.alert_count += 1
        self.track_ids.update(marker.track for marker in output.displayed.markers)
        if output.state.cause in FEED_FAULTS:
            self.feed_faults.setdefault(output.state.cause, output.displayed.time_us)


def archive_previous_outputs(output_directory: Path) -> Path | None:
    """Move earlier results in `output_directory` to a new subdirectory, and return it if any."""
    paths = [output_directory / name for name in OUTPUT_NAMES if (output_directory / name).exists()]
    if not paths:
        return None
    archive = find_unused_numbered_path(lambda number: output_directory / f"earlier-{number}")
    archive.mkdir()
    for path in paths:
        path.rename(archive / path.name)
    return archive


def replay_frames(
    frames: Iterable[Frame],
    fps: float,
    cascade: Cascade,
    settings: Settings,
    output_directory: Path,
    *,
    realtime: bool = False,
    write_video: bool = True,
    whole_screen: bool = False,
    sampler: CleansingStage | None = None,
    commands: Sequence[ScheduledCommand] = (),
) -> ReplayStatistics:
    """Analyse `frames` as one procedure, write the results, and return their statistics.

    If `frames` raises an exception, the results up to that point are still written completely.

    Args:
        frames: The video, with timestamps from 0.
        fps: Its nominal frame rate.
        cascade: Finds the polyps.
        settings: The settings for the whole replay.
        output_directory: An existing directory for `markers.csv`, `journal/` and `overlay.mp4`.
        realtime: Pace the frames like a live source, instead of analysing every frame.
        write_video: Write `overlay.mp4`.
        whole_screen: Do not redact `overlay.mp4`.
        sampler: Grades the cleansing, or None to skip that.
        commands: Procedure commands, sorted by time.
    """
    cv2.setNumThreads(1)  # its threads would compete with decoding and inference
    frames = map(settings.video.apply_range_override, frames)
    detector = cascade.detector
    with ExitStack() as stack:
        verifier: VerificationStage | None = None
        if (network := cascade.verifier) and realtime:
            verifier = stack.enter_context(closing(BackgroundVerifier(lambda: network)))
        elif network:
            verifier = InlineVerifier(network)
        analyzer = FrameAnalyzer(detector, settings.video.area, sampler, verifier)
        if realtime:
            analysed_frames = analyze_in_real_time(frames, analyzer)
        else:
            analysed_frames = analyze_every_frame(frames, analyzer, detector)
        stack.callback(analysed_frames.close)
        return write_replay(
            analysed_frames,
            FramePipeline(settings, detector.card.thresholds, single_procedure=True),
            cascade.model_info,
            output_directory,
            realtime=realtime,
            video_fps=fps if write_video else None,
            whole_screen=whole_screen,
            commands=commands,
        )


def write_replay(
    analysed_frames: Iterable[tuple[Frame, Sequence[FrameAnalysis]]],
    pipeline: FramePipeline,
    model: ModelRecord,
    output_directory: Path,
    *,
    realtime: bool = False,
    video_fps: float | None = None,
    whole_screen: bool = False,
    commands: Sequence[ScheduledCommand] = (),
) -> ReplayStatistics:
    """Run the frame loop of a replay, and return its statistics.

    Args:
        analysed_frames: Each frame, with the analyses that are available when it is displayed.
        pipeline: A new pipeline with `single_procedure` set.
        model: The model that produced the analyses.
        output_directory: An existing directory for the results.
        realtime: Record in the journal that the frames were paced.
        video_fps: The frame rate of `overlay.mp4`, or None to write no video.
        whole_screen: Do not redact `overlay.mp4`.
        commands: Procedure commands, sorted by time.
    """
    statistics, remaining_commands = ReplayStatistics(), deque(commands)
    with ExitStack() as stack:
        settings = pipeline.snapshot.build_record()
        journal = stack.enter_context(_open_journal(output_directory, settings, model, realtime))
        stack.callback(lambda: _write_records(journal, pipeline.flush_records()))
        markers_file = stack.enter_context((output_directory / "markers.csv").open("w", newline=""))
        markers_file.write(HEADER)
        video = None
        if video_fps is not None:
            video_path = output_directory / "overlay.mp4"
            video = OverlayWriter(video_path, video_fps, pipeline, whole_screen)
            stack.callback(video.close)

        for frame, analyses in analysed_frames:
            if video is not None:  # before the frame's tones, so that they start with its markers
                video.write_audio_before(frame)
            due_commands = _pop_due_commands(remaining_commands, frame.time_us)
            output = pipeline.process_frame(frame, analyses, due_commands)
            _write_records(journal, output.records)
            markers_file.write(format_marker_rows(output.displayed))
            if video is not None:
                video.write_frame(frame, output)
            statistics.add_frame(analyses, output)
    return statistics


@contextmanager
def _open_journal(
    output_directory: Path, settings: SettingsRecord, model: ModelRecord, realtime: bool
) -> Iterator[Journal]:
    with closing(Journal(output_directory / "journal", durable=False)) as journal:
        journal.write(StartupRecord(__version__, "paced replay" if realtime else "replay"))
        journal.write(read_system_clock())
        journal.write(settings)
        journal.write(model)
        journal.open_procedure()
        try:
            yield journal
        finally:
            journal.close_procedure()


def _write_records(journal: Journal, records: Iterable[PipelineRecord]) -> None:
    for record in records:
        assert not isinstance(record, str), "a single procedure has no boundaries"
        journal.write(record)


def _pop_due_commands(commands: deque[ScheduledCommand], time_us: int) -> list[ScheduledCommand]:
    due_commands = []
    while commands and commands[0].time_us <= time_us:
        due_commands.append(commands.popleft())
    return due_commands

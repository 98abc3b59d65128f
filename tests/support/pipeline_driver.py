"""Drives the real `FramePipeline` with synthetic analyses, and no devices."""

from dataclasses import replace

import numpy as np

from appliance.common.boxes import Box, Detection
from appliance.detection.model_card import ScoreThresholds
from appliance.pipeline.analysis import CleansingAnalysis, FrameAnalysis
from appliance.pipeline.frame_pipeline import FramePipeline
from appliance.pipeline.system_state import HEALTHY_DETECTOR
from appliance.procedure.commands import PedalPress, ScheduledCommand
from appliance.records.events import CleansingSample
from appliance.records.frame_events import DetectionResult
from appliance.settings.parsing import read_settings
from appliance.video.convert import convert_rgb_to_frame
from appliance.video.scene import Scene
from appliance.video.signal import LIVE_SIGNAL, SignalStatus

FPS = 50
FRAME_INTERVAL_US = 1_000_000 // FPS
AREA = Box(400, 0, 1280, 720)
LESION = Detection(Box(700, 300, 800, 420), 0.9)
THRESHOLDS = ScoreThresholds(sensitive=0.3, balanced=0.4, quiet=0.5, confident=0.7)
BLACK_FRAME = convert_rgb_to_frame(np.zeros((720, 1280, 3), np.uint8), "I420")
FROZEN_SIGNAL = SignalStatus(signal=True, still=True, blank=False)
NO_SIGNAL = SignalStatus(signal=False, still=False, blank=True)


def create_frame(number, template=BLACK_FRAME):
    """Return `template` as the frame `number` of a video at `FPS`."""
    return replace(template, number=number, time_us=number * FRAME_INTERVAL_US)


def create_analysis(number, detections=(), in_body=True):
    """Return the analysis of the frame `number`, with `detections` and the scene `in_body`."""
    result = DetectionResult(number, number * FRAME_INTERVAL_US, AREA, list(detections))
    return FrameAnalysis(result, Scene(in_body, False), is_area_known=True)


class PipelineDriver:
    """Feeds consecutive frames to a pipeline with the `KEY=VALUE` settings `assignments`.

    Attributes:
        output: The output of the last frame.
        items: All records and boundaries so far, in order.
        records: All journal records so far.
        boundaries: All procedure boundaries so far.
    """

    def __init__(self, *assignments, single_procedure=False):
        settings = read_settings(None, assignments)
        self.pipeline = FramePipeline(settings, THRESHOLDS, single_procedure)
        self.output = None
        self.items = []
        self.records = []
        self.boundaries = []
        self.frame_number = 0
        self._commands = []

    def press_keys(self, *actions):
        """Queue a pedal press of each of `actions` for the next frame."""
        time_us = self.frame_number * FRAME_INTERVAL_US
        self._commands += [PedalPress(time_us, "A", action) for action in actions]

    def send_command(self, command):
        """Queue `command` for the next frame."""
        self._commands.append(ScheduledCommand(self.frame_number * FRAME_INTERVAL_US, command))

    def process_frame(self, analyses=(), health=LIVE_SIGNAL, detector=HEALTHY_DETECTOR):
        """Process the next frame with `analyses`, `health` and `detector`. Return its output."""
        commands, self._commands = self._commands, []
        frame = create_frame(self.frame_number)
        self.output = self.pipeline.process_frame(frame, analyses, commands, detector, health)
        self.frame_number += 1
        self.items += self.output.records
        for record in self.output.records:
            (self.boundaries if isinstance(record, str) else self.records).append(record)
        return self.output

    def run_frames(self, count, stride=1, detections=(), in_body=True, sample=None, **conditions):
        """Process `count` frames, and return the last output.

        Args:
            count: The number of frames.
            stride: Every frame whose number is a multiple of this is analysed; 0 means none.
            detections: What each analysis finds.
            in_body: The scene of each analysis.
            sample: The clean fraction and grade of five frames per second, or None for no samples.
            conditions: `health` and `detector`, for `process_frame`.
        """
        for number in range(self.frame_number, self.frame_number + count):
            analyses = []
            if stride and number % stride == 0:
                analyses.append(create_analysis(number, detections, in_body))
            if sample is not None and number % 10 == 5:
                graded = CleansingSample(number * FRAME_INTERVAL_US, *sample, 1000)
                analyses.append(FrameAnalysis(cleansing=CleansingAnalysis(graded, "test")))
            self.process_frame(analyses, **conditions)
        return self.output

    def get_records(self, kind):
        """Return the records of `kind` so far."""
        return [record for record in self.records if record.kind == kind]

    def get_tones(self):
        """Return the names of the tones so far."""
        return [record.tone for record in self.get_records("tone")]

    def get_state_names(self):
        """Return the names of the recorded states so far."""
        return [record.state for record in self.get_records("state")]

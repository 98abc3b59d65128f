"""The options that scoring and tuning share."""

from dataclasses import dataclass, field
from pathlib import Path

from appliance.endotest.reference import MatchRule
from appliance.endotest.study import Study, read_study
from appliance.endotest.video_metadata import VideoProperties


@dataclass(frozen=True, kw_only=True)
class StudyOptions:
    """How to read a study and its markers. The attributes correspond to command-line options.

    Attributes:
        properties: The frame rate, length and resolution, for labels that lack them.
        rule: The matching rule, or None for each video's default.
        labels: The classes that count as lesions. Empty means all.
        count_from: The first frame's number, for the formats that do not define it.
        procedure: The only procedure to read from a journal or bundle.
        labelled_only: Whether to exclude frames and videos without labels instead of failing.
    """

    properties: VideoProperties = field(default_factory=VideoProperties)
    rule: MatchRule | None = None
    labels: tuple[str, ...] = ()
    count_from: int | None = None
    procedure: int | None = None
    labelled_only: bool = False

    def load_study(self, truth_path: Path, warnings: list[str]) -> Study:
        """Return the study at `truth_path`, and add assumptions about it to `warnings`."""
        return read_study(
            truth_path,
            self.properties,
            warnings,
            labels=self.labels,
            count_from=self.count_from,
            labelled_only=self.labelled_only,
        )

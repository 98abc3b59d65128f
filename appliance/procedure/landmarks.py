"""The landmark state machine, shared by the status strip, restart recovery and the audit."""

from typing import Generic, TypeVar

from appliance.records.enums import Landmark

# The landmarks that start a colon segment, in the order of withdrawal, with the segment's name.
SEGMENT_NAMES: dict[Landmark, str] = {"caecum": "right", "transverse": "transverse", "left": "left"}
# The appliance records these itself. All other landmarks come from a procedure command.
AUTOMATIC_LANDMARKS: tuple[Landmark, ...] = ("scope in", "scope out")

TimeT = TypeVar("TimeT", int, float)


class LandmarkState(Generic[TimeT]):
    """The effect of one procedure's landmarks, on any increasing time axis.

    Attributes:
        times: The latest time of `start`, of each segment landmark and of `end`.
        is_colonoscopy: False after `not-colonoscopy`, until `colonoscopy` or `start`.
        scope_out_time: When the scope left the body, if that is later than every other landmark.
        segment: The landmark that started the current segment, or None before the caecum.
    """

    def __init__(self) -> None:
        self.times: dict[Landmark, TimeT] = {}
        self.is_colonoscopy = True
        self.scope_out_time: TimeT | None = None
        self.segment: Landmark | None = None

    @property
    def caecum_time(self) -> TimeT | None:
        """The start of the withdrawal, or None if the caecum has not been reached."""
        return self.times.get("caecum")

    @property
    def next_segment(self) -> Landmark | None:
        """The landmark that starts the next segment, or None in the last segment."""
        sequence: list[Landmark | None] = [None, *SEGMENT_NAMES, None]
        return sequence[sequence.index(self.segment) + 1]

    def apply_landmark(self, landmark: Landmark, time: TimeT) -> None:
        """Update the state with `landmark`, reached at `time`.

        `start` discards all earlier landmarks: if a restart continued an open procedure, they
        belong to the previous patient. A repeated `caecum` restarts the withdrawal.
        """
        self.scope_out_time = None
        match landmark:
            case "scope in":
                pass
            case "scope out":
                if time > max(self.times.values(), default=0):
                    self.scope_out_time = time
            case "colonoscopy" | "not-colonoscopy":
                self.is_colonoscopy = landmark == "colonoscopy"
            case "start":
                self.times = {landmark: time}
                self.is_colonoscopy = True
                self.segment = None
            case "end":
                self.times[landmark] = time
            case _:
                if landmark == "caecum":
                    for segment in SEGMENT_NAMES:
                        self.times.pop(segment, None)
                self.times[landmark] = time
                self.segment = landmark

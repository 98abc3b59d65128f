"""The result of a point-in-time query. Times are ISO 8601 text in the room's time zone."""

from typing import Literal

from pydantic import BaseModel, Field, JsonValue

QueryOutcome = Literal[
    "shown", "between procedures", "off", "pruned", "not in these bundles", "no frame", "no record"
]


class DisplayedMarker(BaseModel):
    """A marker on the displayed frame."""

    track: int
    x1: float
    y1: float
    x2: float
    y2: float
    score: float


class NearbyMarker(BaseModel):
    """A marker that was displayed within the query's time window."""

    track: int
    start: str | None = Field(serialization_alias="from")
    end: str | None = Field(serialization_alias="to")
    best_score: float


class NearbyTone(BaseModel):
    """A tone within the query's time window."""

    tone: str
    time: str | None


class ActiveFault(BaseModel):
    """An outage of the display or the speaker at the queried time."""

    state: str
    cause: str


class PointInTimeAnswer(BaseModel):
    """What one appliance did at `time`. A `serialization_alias` is the JSON key.

    Only the fields that apply to `outcome` are assigned, and only those appear in the JSON.
    """

    appliance_name: str = Field(serialization_alias="box")
    room: str
    fingerprint: str
    warnings: list[str]
    time: str
    clock_trusted: bool
    outcome: QueryOutcome

    # The daemon was running.
    settings: dict[str, JsonValue] = {}
    muted: bool = False
    version: str | None = None
    model: str | None = None
    runtime: str | None = None
    faults: list[ActiveFault] = []
    procedure: int | None = None
    state: str | None = None
    cause: str = ""

    # A frame was displayed.
    bundle: str | None = None
    frame: int | None = None
    frame_time: str | None = None
    markers: list[DisplayedMarker] = []
    markers_nearby: list[NearbyMarker] = []
    tones: list[NearbyTone] = []

    # The procedure's file was pruned.
    pruned_at: str | None = None
    exported: bool = False

    # The time is after the end of a run. `certain` is false within one heartbeat interval.
    last_activity: str | None = Field(default=None, serialization_alias="last_sign_of_life")
    left_open: int | None = None
    started_again: str | None = None
    certain: bool = True

"""Temporal smoothing of the scenes of single frames."""

from typing import Generic, TypeVar

from appliance.video.scene import OUTSIDE_SCENE, LightMode, Scene

ValueT = TypeVar("ValueT")

CONFIRMATION_COUNT = 3  # consecutive classifications that change a value
STALE_AFTER_US = 2_000_000  # after this long without evidence, the next scene is accepted at once
# A lamp that is switched off gives blank frames, and must not keep the procedure open indefinitely.
BLANK_TIMEOUT_US = 30_000_000


class _DebouncedValue(Generic[ValueT]):
    """A two-state `value` that changes after `CONFIRMATION_COUNT` contrary observations."""

    def __init__(self, value: ValueT) -> None:
        self.value = value
        self.contrary_count = 0

    def add_observation(self, observed: ValueT) -> None:
        """Count `observed`. One that equals `value` restarts the count."""
        self.contrary_count = 0 if observed == self.value else self.contrary_count + 1
        if self.contrary_count >= CONFIRMATION_COUNT:
            self.value, self.contrary_count = observed, 0


class SceneSmoother:
    """Removes brief misclassifications from the scenes of one video, and bridges blank frames.

    Attributes:
        scene: The smoothed scene, or None until a frame is not blank.
    """

    def __init__(self) -> None:
        self.scene: Scene | None = None
        self._in_body = _DebouncedValue(False)
        self._light_mode = _DebouncedValue[LightMode]("white")
        self._last_evidence_us = 0

    @property
    def is_changing(self) -> bool:
        """Whether the last observed scene contradicts `scene`, and awaits confirmation."""
        return bool(self._in_body.contrary_count or self._light_mode.contrary_count)

    def add_scene(self, observed: Scene | None, time_us: int) -> None:
        """Update `scene` with the scene `observed` at `time_us`, which is None if it is blank."""
        evidence_age_us = time_us - self._last_evidence_us
        if observed is None:
            if self.scene is not None and evidence_age_us >= BLANK_TIMEOUT_US:
                self.scene = OUTSIDE_SCENE
            return
        self._last_evidence_us = time_us
        is_stale = self.scene is None or evidence_age_us >= STALE_AFTER_US
        if is_stale:
            self._in_body = _DebouncedValue(observed.in_body)
        if is_stale or not self._in_body.value:
            self._light_mode = _DebouncedValue(observed.light_mode)
        self._in_body.add_observation(observed.in_body)
        if observed.in_body:
            self._light_mode.add_observation(observed.light_mode)
        self.scene = Scene(True, self._light_mode.value) if self._in_body.value else OUTSIDE_SCENE

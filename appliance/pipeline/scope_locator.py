"""Whether the scope is in the body, also while the detector process returns no scene."""

from appliance.video.scene import SCENE_FAILURE_WARNING, UNTESTED_LIGHT_WARNING, Scene

SCENE_TIMEOUT_US = 30_000_000  # longer than a restart of the detector with another model


class ScopeLocator:
    """Holds the newest scene, and decides what its absence means.

    Attributes:
        scene: The newest scene, or None if there is none or it is stale.
    """

    def __init__(self) -> None:
        self.scene: Scene | None = None
        self._last_scene_us: int | None = None

    @property
    def is_certainly_in_body(self) -> bool:
        """Whether a working classifier has recently judged the scene to be in the body."""
        return self.scene is not None and self.scene.in_body and not self.scene.is_fallback

    def get_notices(self) -> tuple[str, ...]:
        """Return the scene's lines for the status strip."""
        if self.scene is None:
            return ()
        if self.scene.is_fallback:
            return (SCENE_FAILURE_WARNING,)
        return (UNTESTED_LIGHT_WARNING,) if self.scene.untested_light else ()

    def is_in_body(self, now_us: int, in_procedure: bool, is_result_overdue: bool) -> bool | None:
        """Return whether the scope is in the body at `now_us`, or None without evidence.

        Without a scene, the video counts as in the body if `is_result_overdue`, so that a procedure
        with a failed detector is journalled. Unless `in_procedure`, that also needs
        `SCENE_TIMEOUT_US` without a scene, so that a restart of the detector opens no procedure.
        """
        if self.scene is not None:
            self._last_scene_us = now_us
            return self.scene.in_body
        last_us = self._last_scene_us
        is_recent = last_us is not None and now_us - last_us < SCENE_TIMEOUT_US
        return True if is_result_overdue and (in_procedure or not is_recent) else None

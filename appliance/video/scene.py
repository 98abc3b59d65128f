"""The scene of a frame: inside or outside the body, and the light mode."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from appliance.common.boxes import Box
from appliance.video.frame import Frame

UNTESTED_LIGHT_WARNING = "This light is untested"
SCENE_FAILURE_WARNING = "Scene classifier failed"

LightMode = Literal["white", "other"]


class Scene(NamedTuple):
    """What the endoscope's camera shows.

    Attributes:
        in_body: Whether the scope is inside the body.
        light_mode: `other` for virtual chromoendoscopy, dye or a monochrome feed in the body.
        is_fallback: Whether these values are assumed, because the classifier has failed.
    """

    in_body: bool
    light_mode: LightMode
    is_fallback: bool = False

    @property
    def untested_light(self) -> bool:
        """Whether the light is anything but plain white light."""
        return self.light_mode == "other"


OUTSIDE_SCENE = Scene(in_body=False, light_mode="white")

# Returns the scene in a frame's picture area, or None if that is blank.
SceneFunction = Callable[[Frame, Box], Scene | None]

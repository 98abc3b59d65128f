"""The endoscope's path through the colon: an endless sequence of scenes with one lesion each.

Image positions are complex numbers, relative to the image centre and in units of the image height.
"""

import cmath
from dataclasses import dataclass

import numpy as np

SCENE_COUNT = 3  # after which the wall texture repeats
SCENE_DURATION_S = 20 / SCENE_COUNT
SCENE_TRAVEL = 1.4  # the wall shrinks by a factor of e for each unit of withdrawal
MAX_PAN, MAX_ROLL = 0.36, 0.25
LESION_DISTANCE = 0.45  # from the lumen, when the travel within the scene is 0
LESION_START_S, LESION_END_S = 0.7, 4.1  # at both times the lesion is outside the image
DEFOCUS_PEAK_S = 5.0

# The endoscope withdraws, pans to the lesion, pauses, and pans away until the lesion is invisible.
KEYFRAME_TIMES_S, KEYFRAME_TRAVELS, KEYFRAME_PANS = np.array(
    [
        (0.0, -0.60, -0.18),
        (0.7, -0.48, -0.28),
        (1.7, -0.02, 0.26),
        (2.5, 0.06, 0.31),
        (3.2, -0.10, 0.29),
        (4.1, -0.46, -0.29),
        (SCENE_DURATION_S, SCENE_TRAVEL - 0.60, -0.18),
    ]
).T
KEYFRAME_COUNT = len(KEYFRAME_TIMES_S)


@dataclass(frozen=True)
class CameraPose:
    """The endoscope's state at one time.

    Attributes:
        scene_index: The current scene, from 0.
        scene_time_s: The time since that scene began.
        lumen: The position of the lumen in the image.
        travel: The total withdrawal distance.
        roll: The rotation about the optical axis, in radians.
    """

    scene_index: int
    scene_time_s: float
    lumen: complex
    travel: float
    roll: float

    @property
    def defocus(self) -> float:
        """The blur from water on the lens, from 0 to 1."""
        return float(np.exp(-(((self.scene_time_s - DEFOCUS_PEAK_S) / 0.25) ** 2)))


class PhantomCamera:
    """The endoscope's motion, with random phases drawn from `rng`."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._first_bearing, *self._phases = rng.uniform(0, 2 * np.pi, 4).tolist()

    def get_bearing(self, scene_index: float) -> float:
        """Return the angle around the wall, in radians, of the lesion of scene `scene_index`."""
        return float(self._first_bearing + 2 * np.pi * scene_index / SCENE_COUNT)

    def compute_pose(self, time_s: float) -> CameraPose:
        """Return the pose at `time_s`."""
        scene_index, scene_time_s = divmod(time_s, SCENE_DURATION_S)
        indices = range(KEYFRAME_COUNT)
        keyframe, fraction = divmod(float(np.interp(scene_time_s, KEYFRAME_TIMES_S, indices)), 1)
        eased_index = keyframe + fraction * fraction * (3 - 2 * fraction)  # smoothstep
        travel = float(np.interp(eased_index, indices, KEYFRAME_TRAVELS))
        pan = float(np.interp(eased_index, indices, KEYFRAME_PANS))
        # Between the last two keyframes, the bearing changes to that of the next scene.
        bearing = self.get_bearing(scene_index + max(0, eased_index - KEYFRAME_COUNT + 2))
        roll_phase, sway_phase, tremor_phase = self._phases
        roll = MAX_ROLL * float(np.sin(roll_phase + 0.6 * time_s))
        sway = cmath.rect(0.02, sway_phase + 1.9 * time_s)
        tremor = cmath.rect(0.005, tremor_phase - 7 * time_s)
        return CameraPose(
            int(scene_index),
            scene_time_s,
            lumen=sway + tremor - cmath.rect(pan, bearing + roll),
            travel=scene_index * SCENE_TRAVEL + travel,
            roll=roll,
        )

    def compute_lesion_offset(self, pose: CameraPose) -> complex | None:
        """Return the lesion's position relative to the lumen at `pose`, or None if it is absent.

        The lesion is fixed to the wall.
        """
        if not LESION_START_S <= pose.scene_time_s <= LESION_END_S:
            return None
        distance = LESION_DISTANCE * np.exp(pose.scene_index * SCENE_TRAVEL - pose.travel)
        return cmath.rect(distance, self.get_bearing(pose.scene_index) + pose.roll)

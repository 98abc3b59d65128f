"""The frames that the rig plays, and the positions of the lesions in them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle, islice
from typing import NamedTuple

from appliance.common.boxes import Box
from appliance.latency.results import LesionKind, StimulusInfo
from appliance.latency.video_mode import RigVideoMode
from appliance.video.frame import Pixels

# Long enough for a start-up message to disappear, and for the next lesion to trigger a tone.
LEAD_IN_S = 5.8
PHANTOM_LESION_NAME = ""


class LesionAppearance(NamedTuple):
    """A lesion that is visible during `frame_indices` of the test sequence."""

    kind: LesionKind
    frame_indices: range
    lesion_name: str = PHANTOM_LESION_NAME


@dataclass(frozen=True, eq=False)
class Stimulus:
    """The frames of one run. The three sequences contain indices into `frame_cache`.

    `warm_up` repeats a lesion until the appliance marks it. Then follow `lead_in`, `test_sequence`,
    which is the part that is measured, and `lead_in` again.
    """

    mode: RigVideoMode
    frame_cache: Pixels
    area: Box  # The picture area.
    lesion_boxes: Mapping[int, Mapping[str, Box]]  # By cache index and lesion name.
    warm_up: Sequence[int]
    lead_in: Sequence[int]
    test_sequence: Sequence[int]
    appearances: Sequence[LesionAppearance]
    info: StimulusInfo


def create_ping_pong_sequence(indices: Sequence[int], length: int | None = None) -> list[int]:
    """Return `indices` forwards and backwards, which gives continuous motion when it is repeated.

    The result has `length` items, or by default one full cycle.
    """
    one_cycle = [*indices, *indices[-2:0:-1]]
    return list(islice(cycle(one_cycle), length or len(one_cycle)))

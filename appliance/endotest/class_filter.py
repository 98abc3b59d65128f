"""Selection of the object classes that count as lesions."""

from collections.abc import Sequence

import numpy as np

from appliance.common.errors import InputError
from appliance.common.names import get_name_key
from appliance.endotest.annotations import Annotations

MAX_LISTED_CLASSES = 20


def list_classes(videos: Sequence[Annotations]) -> list[str]:
    """Return the sorted names of the classes that occur in `videos`."""
    return sorted({label for video in videos for label in set(video.label)} - {""})


def filter_classes(
    videos: list[Annotations], requested_classes: Sequence[str], warnings: list[str]
) -> list[Annotations]:
    """Return `videos` with only the boxes that have one of `requested_classes`, or no class.

    If no class is requested, all boxes are kept, and several classes add an item to `warnings`.
    """
    classes = list_classes(videos)
    source = videos[0].source
    class_list = ", ".join(classes[:MAX_LISTED_CLASSES])
    if not requested_classes or not classes:
        if len(classes) > 1:
            warnings.append(
                f"{source}: every class counts as a lesion ({class_list}). See --label."
            )
        return videos
    requested_keys = set(map(get_name_key, requested_classes))
    selected_classes = {label for label in classes if get_name_key(label) in requested_keys}
    if not selected_classes:
        raise InputError(f"{source}: --label matches none of its classes, which are {class_list}")
    selected_classes.add("")
    return [
        video.select_rows(np.array([label in selected_classes for label in video.label], bool))
        for video in videos
    ]

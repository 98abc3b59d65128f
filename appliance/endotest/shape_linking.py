"""Linking of single boxes on consecutive frames into lesions."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product

from appliance.endotest.annotations import AnnotationRow

MAX_SHAPES_PER_FRAME = 100


def link_shapes(rows: Sequence[AnnotationRow], frame_step: int) -> list[AnnotationRow]:
    """Return `rows`, each with the name of the first row of its lesion.

    A box continues the box of its class, `frame_step` frames earlier, that it overlaps most. If
    both frames have only one box, they need not overlap.
    """
    groups: dict[tuple[int, str], list[AnnotationRow]] = defaultdict(list)
    for row in rows:
        groups[row.frame, row.label].append(row)
    for (frame, label), current in sorted(groups.items()):
        if len(current) > MAX_SHAPES_PER_FRAME:
            raise ValueError(f"frame {frame} is over the limit of {MAX_SHAPES_PER_FRAME} shapes")
        previous = groups.get((frame - frame_step, label), [])
        candidates = [
            (_compute_iou(earlier.xyxy, row.xyxy), earlier.name, row_index)
            for earlier, (row_index, row) in product(previous, enumerate(current))
        ]
        names_by_index: dict[int, str] = {}
        for iou, name, row_index in sorted(candidates, reverse=True):
            is_unmatched = row_index not in names_by_index and name not in names_by_index.values()
            if is_unmatched and (iou > 0 or len(candidates) == 1):
                names_by_index[row_index] = name
                current[row_index] = current[row_index]._replace(name=name)
    return [row for group in groups.values() for row in group]


def _compute_iou(first: Sequence[float], second: Sequence[float]) -> float:
    width = min(first[2], second[2]) - max(first[0], second[0])
    height = min(first[3], second[3]) - max(first[1], second[1])
    if width <= 0 or height <= 0:
        return 0
    total_area = sum((x2 - x1) * (y2 - y1) for x1, y1, x2, y2 in (first, second))
    return width * height / (total_area - width * height)

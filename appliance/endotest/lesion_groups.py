"""Grouping of lesions by the columns of a lesion table, such as size, Paris class or histology."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

from appliance.common.errors import InputError
from appliance.common.names import get_name_key
from appliance.common.tables import InputTable, parse_number, read_table
from appliance.endotest.scoring import LesionScore

# The indices of the lesions, by column title and value.
LesionGroups = dict[str, dict[str, list[int]]]
# The name keys of a video and a lesion. The first is empty if the table has no `video` column.
LesionKey = tuple[str, str]

MISSING_VALUE = "not stated"
SIZE_CLASSES = ("up to 5 mm", "6 to 9 mm", "10 mm or more")
ENDOTEST_SIZE_CLASSES = ("under 5 mm", "5 to 10 mm", "over 10 mm")
NON_GROUPING_COLUMNS = ("video", "lesion", "from", "to")
# Group 1 is the unit.
SIZE_COLUMN = re.compile(r"(?:lesion_|polyp_)?(?:size|diameter)(?:_in)?(?:_(mm|cm))?")


def group_lesions(path: Path, lesions: Sequence[LesionScore], warnings: list[str]) -> LesionGroups:
    """Return the indices of `lesions` for each value of each column of the table at `path`.

    Lesions that are only in the table, or only in `lesions`, are reported in `warnings`.
    """
    table = read_table(path, "lesion")
    has_video_column = "video" in table.columns
    scored_keys = [
        (get_name_key(lesion.video) if has_video_column else "", get_name_key(lesion.name))
        for lesion in lesions
    ]
    if len(set(scored_keys)) < len(scored_keys):
        raise InputError(f"{path} needs a video column: several videos use the same lesion names")
    name_pairs = zip(table.get_strings("video"), table.get_strings("lesion"), strict=True)
    row_keys = [(get_name_key(video), get_name_key(lesion)) for video, lesion in name_pairs]

    if unlisted_keys := set(scored_keys) - set(row_keys):
        example = lesions[min(map(scored_keys.index, unlisted_keys))]
        warnings.append(
            f"{path} has no row for {len(unlisted_keys)} of {len(scored_keys)} lesions, such as"
            f" {example.name} in {example.video}."
        )
    scored_videos = {video for video, _ in scored_keys}
    unlabelled_names = [
        name for video, name in set(row_keys) - set(scored_keys) if video in scored_videos
    ]
    if unlabelled_names:
        warnings.append(
            f"{path} lists lesions that have no labelled frame, such as {min(unlabelled_names)}."
        )
    groups = {}
    for column, title in table.titles.items():
        if column not in NON_GROUPING_COLUMNS:
            groups[title] = _group_by_column(table, column, row_keys, scored_keys, False)
        if SIZE_COLUMN.fullmatch(column):
            groups[f"{title}, ENDOTEST groups"] = _group_by_column(
                table, column, row_keys, scored_keys, True
            )
    return groups


def _group_by_column(
    table: InputTable,
    column: str,
    row_keys: list[LesionKey],
    scored_keys: list[LesionKey],
    use_endotest_sizes: bool,
) -> dict[str, list[int]]:
    values_by_key: dict[LesionKey, str] = {}
    rows = zip(row_keys, _read_values(table, column, use_endotest_sizes), strict=True)
    for row_index, (key, value) in enumerate(rows):
        if value and values_by_key.setdefault(key, value) != value:
            table.reject_row(row_index, column, "differs from an earlier row for the same lesion")
    groups: dict[str, list[int]] = {}
    for lesion_index, key in enumerate(scored_keys):
        groups.setdefault(values_by_key.get(key, MISSING_VALUE), []).append(lesion_index)
    return {value: groups[value] for value in sorted(groups, key=_get_sort_key)}


def _read_values(table: InputTable, column: str, use_endotest_sizes: bool) -> list[str]:
    """Return the cells of `column`, with sizes classified and variants of one value unified."""
    cells: list[str] = table.get_strings(column).tolist()
    if size_match := SIZE_COLUMN.fullmatch(column):
        mm_per_unit = 10 if size_match[1] == "cm" else 1
        cells = [_classify_size(cell, mm_per_unit, use_endotest_sizes) for cell in cells]
    first_variants: dict[str, str] = {}
    return [first_variants.setdefault(get_name_key(cell), cell) for cell in cells]


def _classify_size(cell: str, mm_per_unit: int, use_endotest_sizes: bool) -> str:
    size = parse_number(cell.casefold().removesuffix("mm"))
    if not math.isfinite(size):
        return cell
    if use_endotest_sizes:
        return ENDOTEST_SIZE_CLASSES[(size * mm_per_unit >= 5) + (size * mm_per_unit > 10)]
    small, medium, large = SIZE_CLASSES
    if size * mm_per_unit <= 5:
        return small
    return medium if size * mm_per_unit < 10 else large


def _get_sort_key(value: str) -> tuple[bool, int, str]:
    size_classes = SIZE_CLASSES + ENDOTEST_SIZE_CLASSES
    size_index = size_classes.index(value) if value in size_classes else len(size_classes)
    return value == MISSING_VALUE, size_index, get_name_key(value)

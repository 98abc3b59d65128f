"""The markers of a detection system, matched to the videos of a study."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from appliance.common.errors import InputError
from appliance.common.names import get_name_key, get_source_name
from appliance.endotest.annotations import Annotations, MarkerKind
from appliance.endotest.class_filter import filter_classes, list_classes
from appliance.endotest.formats import ReadOptions, load_annotations
from appliance.endotest.study import Study

SCREEN_MARKERS_SUFFIX = "-markers"  # of the default output name of `read-markers`


@dataclass(frozen=True, eq=False)
class DetectionSystem:
    """A system's `name`, its `kind` of measurement, and its `markers` by the study's video name."""

    name: str
    kind: MarkerKind
    markers: dict[str, Annotations]

    def filter_by_score(self, min_score: float) -> "DetectionSystem":
        """Return a copy without the markers below `min_score`. A marker with no score is kept."""
        markers = {
            video_name: video_markers.select_rows(~(video_markers.score < min_score))
            for video_name, video_markers in self.markers.items()
        }
        return replace(self, markers=markers)


def parse_system_paths(arguments: Sequence[str]) -> dict[str, Path]:
    """Return the path of each of `arguments`, which are PATH or NAME=PATH, by a unique name."""
    named_paths = []
    for argument in arguments:
        name, separator, path_text = argument.partition("=")
        if separator and name and not Path(argument).exists():
            named_paths.append((name, Path(path_text)))
        else:
            named_paths.append((get_source_name(Path(argument)), Path(argument)))
    name_counts = Counter(name for name, _ in named_paths)
    paths: dict[str, Path] = {}
    for position, (name, path) in enumerate(named_paths, 1):
        if name_counts[name] > 1:
            name = str(path)
        if name in paths:
            name = f"{name} ({position})"
        paths[name] = path
    return paths


def read_system(
    name: str,
    path: Path,
    study: Study,
    options: ReadOptions,
    labelled_only: bool,
    warnings: list[str],
) -> DetectionSystem:
    """Return the system at `path`, with markers for every video of `study`.

    Args:
        name: The system's name in the results.
        path: A file or directory in any known format.
        study: The labelled videos.
        options: The options for the format readers.
        labelled_only: Whether to ignore a video without labels instead of rejecting it.
        warnings: Receives the assumptions made about the input.
    """
    loaded = list(load_annotations(path, replace(options, coco_images=study.coco_images)))
    if not loaded:
        raise InputError(f"{path} has no markers in a known format")
    first_name, first_markers = loaded[0]
    if len(loaded) == len(study.videos) == 1:  # the only two videos match, whatever their names
        labelled_name = study.videos[0].name
        is_renamed = get_name_key(first_name) != get_name_key(labelled_name)
        if is_renamed and first_markers.is_multi_video and len(first_markers.frame):
            warnings.append(
                f"{path} has markers for {first_name}, which is assumed to be {labelled_name}."
            )
        loaded = [(labelled_name, first_markers)]
    markers = _match_videos(loaded, study, labelled_only, warnings)

    # A file that lists the boxes of many videos cannot mention a video with no boxes.
    sources = {video_markers.source for _, video_markers in loaded}
    may_omit_videos = len(sources) == 1 and first_markers.is_multi_video
    for video in study.videos:
        if video.name in markers:
            continue
        if not may_omit_videos:
            raise InputError(
                f"{path} has no markers for {video.name}; if the system displayed none, add a CSV"
                " file for that video with only the header row"
            )
        warnings.append(f"{path} does not mention {video.name}, which counts as having no marker.")
        markers[video.name] = Annotations.from_rows(
            path, [], is_normalized=first_markers.is_normalized
        )

    all_markers = list(markers.values())
    if len(list_classes(all_markers)) > 1:
        all_markers = filter_classes(all_markers, options.labels, warnings)
    kinds = {video_markers.kind for video_markers in all_markers if len(video_markers.frame)}
    if len(kinds) > 1:
        warnings.append(f"{path} mixes {' and '.join(sorted(kinds))} markers.")
    kind = min(kinds) if kinds else first_markers.kind
    return DetectionSystem(name, kind, dict(zip(markers, all_markers, strict=True)))


def _match_videos(
    loaded: Sequence[tuple[str, Annotations]],
    study: Study,
    labelled_only: bool,
    warnings: list[str],
) -> dict[str, Annotations]:
    """Return the `loaded` markers by the study's names for their videos."""
    study_names = {get_name_key(video.name): video.name for video in study.videos}
    matched: dict[str, Annotations] = {}
    for video_name, markers in loaded:
        if get_name_key(video_name) not in study_names:
            video_name = video_name.removesuffix(SCREEN_MARKERS_SUFFIX)
        study_name = study_names.get(get_name_key(video_name))
        if study_name is not None:
            first = matched.setdefault(study_name, markers)
            if first is not markers:
                raise InputError(
                    f"{first.source} and {markers.source} are both markers for {video_name}"
                )
            warnings += markers.warnings
        elif labelled_only:
            warnings.append(f"{markers.source}: {video_name} has no labels, and is excluded.")
        else:
            if markers.read_records and len(study_names) == 1:
                remedy = "select one with --procedure"
            else:
                remedy = "give it the name of its labels, or specify --labelled-only"
            raise InputError(
                f"{markers.source} has markers for {video_name}, a video with no labels; {remedy}"
            )
    return matched

"""The output directory of a run: its identity check, and the frames of its partitions."""

import hashlib
import json
from pathlib import Path

import numpy as np

from appliance.cli.common import print_notes
from appliance.common.errors import InputError
from appliance.common.files import write_atomically
from tools.own_model.frames import write_partition
from tools.own_model.split import FrameSelection
from tools.training.recipe import Recipe

EXCLUSION_HINT = "A frame needs a picture area that contains its polyps. Check the box coordinates."


def _compute_fingerprint(plan: dict[str, FrameSelection]) -> str:
    digest = hashlib.sha256()
    for partition, selection in plan.items():
        for clip, frames in selection.items():
            files = [clip.recording] if clip.recording else [clip.images[n] for n in frames]
            sizes = [file.stat().st_size for file in files]
            digest.update(
                ascii((partition, clip.name, clip.procedure, frames.tolist(), sizes)).encode()
            )
            digest.update(clip.truth.xyxy[np.isin(clip.truth.frame, frames)].tobytes())
    return digest.hexdigest()


def initialize_run_directory(
    output_directory: Path, plan: dict[str, FrameSelection], recipe: Recipe
) -> None:
    """Create `output_directory`, or check that its run has the same `plan` and `recipe`.

    Resuming with other labels could put training frames into the held-out partition.
    """
    settings = recipe.model_dump(
        mode="json", exclude={"train", "val", "device", "threads", "workers"}
    )
    file, identity = output_directory / "run.json", {"data": _compute_fingerprint(plan), **settings}
    if file.exists():
        previous_identity = json.loads(file.read_bytes())
        changed = [name for name in identity if previous_identity.get(name) != identity[name]]
        if changed and any((output_directory / "weights").glob("*")):
            raise InputError(
                f"{output_directory} contains a run with different {changed[0]};"
                " specify a new --out"
            )
        if "data" in changed:
            for stale_file in (output_directory / "frames").glob("*"):
                stale_file.unlink()
    elif output_directory.exists() and any(output_directory.iterdir()):
        raise InputError(f"{output_directory} is not empty; specify a new directory for --out")
    output_directory.mkdir(parents=True, exist_ok=True)
    write_atomically(file, json.dumps(identity).encode())


def write_partitions(plan: dict[str, FrameSelection], output_directory: Path) -> list[str]:
    """Write the frames of `plan` to `output_directory`, and return a table of their counts."""
    lines = ["| Partition | Procedures | Polyp frames | Polyp-free frames |", "|---|---|---|---|"]
    for partition, selection in plan.items():
        stills = write_partition(partition, selection, output_directory)
        positive_count = sum(bool(boxes) for _, boxes in stills)
        if excluded_count := sum(map(len, selection.values())) - len(stills):
            print_notes([f"{partition}: {excluded_count} frames are excluded. {EXCLUSION_HINT}"])
        if not 0 < positive_count < len(stills):
            raise InputError(
                f"the {partition} partition has only one class of frame. {EXCLUSION_HINT}"
            )
        procedure_count = len({image.group for image, _ in stills})
        negative_count = len(stills) - positive_count
        lines.append(f"| {partition} | {procedure_count} | {positive_count} | {negative_count} |")
    return lines

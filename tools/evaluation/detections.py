"""Running a model on labelled stills through the command line, as users do."""

import csv
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from appliance.common.boxes import Box, Detection
from tools.datasets.stills import read_stills
from tools.evaluation.metrics import EvaluatedImage


def evaluate_model(
    coco_path: Path, model: Path | None, runtime: str = "auto"
) -> list[EvaluatedImage]:
    """Run `endowatch detect` with `model` and `runtime` on the images of `coco_path`.

    Returns each image with its detections down to a score of 0.01. `model` None is the cascade.
    """
    stills, detections = read_stills(coco_path.resolve()), defaultdict(list)
    with tempfile.TemporaryDirectory() as directory:
        csv_path = Path(directory) / "detections.csv"
        options = ["--out", csv_path, "--min-score", "0.01"]
        options += ["--set", f"detection.model={model or 'auto'}"]
        command = [
            sys.executable,
            "-m",
            "appliance",
            "detect",
            *(still.path for still in stills),
            *options,
        ]
        command += ["--set", f"detection.runtime={runtime}"]
        subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
        for file, *box, score in list(csv.reader(csv_path.read_text("utf-8").splitlines()))[1:]:
            detections[file].append(Detection(Box(*map(float, box)), float(score)))
    return [EvaluatedImage(still, detections[str(still.path)]) for still in stills]

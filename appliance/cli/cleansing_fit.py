"""`endowatch cleansing-fit`: fit a cleansing profile to annotations and graded frames."""

from pathlib import Path
from typing import Annotated

import typer

from appliance.cleansing.annotations import read_pixel_annotations
from appliance.cleansing.fitting import add_texture_method, fit_index, fit_svm
from appliance.cleansing.graded_frames import load_examples, read_graded_frames
from appliance.cleansing.profile import (
    MAX_T0,
    CameraType,
    CleansingProfile,
    SvmKernel,
    load_profile,
)
from appliance.cli.cleansing_common import validate_output_path
from appliance.cli.common import track_progress
from appliance.common.errors import InputError
from appliance.common.files import back_up_file, write_atomically
from appliance.detection.scene_classifier import classify_scene
from appliance.reports.cleansing_tables import build_fit_table
from appliance.reports.text_table import print_table


def _train_classifiers(
    annotations_path: Path, camera: CameraType, image_directory: Path | None
) -> tuple[SvmKernel, float]:
    """Return the SVM kernel and the index's T0."""
    try:
        from appliance.cleansing.training import extract_kernel, select_t0, train_svm
    except ImportError as error:
        raise InputError("--marks needs scikit-learn: pip install 'endowatch[fit]'") from error
    reader = read_pixel_annotations(annotations_path, camera, image_directory)
    annotations = list(track_progress(reader, "Reading annotations", None))
    kernel = extract_kernel(train_svm(annotations))
    clean_count = sum(annotation.is_clean for annotation in annotations)
    print(f"Trained on {clean_count} clean and {len(annotations) - clean_count} dirty annotations.")
    return kernel, select_t0(annotations)


def _write_profile(path: Path, profile: CleansingProfile) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists():
        backup_path = back_up_file(path, "earlier")
        print(f"The previous file is kept as {backup_path}.")
    write_atomically(path, profile.model_dump_json().encode() + b"\n")
    print(f"The profile is in {path}.")


def run_command(
    output_path: Annotated[Path, typer.Option("--out", help="The profile to write, a JSON file.")],
    annotations_path: Annotated[
        Path | None,
        typer.Option(
            "--marks", help="A CSV file of annotations: file,label and a mask or x1,y1,x2,y2."
        ),
    ] = None,
    grades_path: Annotated[
        Path | None,
        typer.Option(
            "--grades", help="A CSV file of file,grade, or a directory with subdirectories 0 to 3."
        ),
    ] = None,
    image_directory: Annotated[
        Path | None,
        typer.Option(
            "--images", help="The directory of the images. Default: that of the CSV file."
        ),
    ] = None,
    base_name: Annotated[
        str,
        typer.Option(
            "--base", help="The profile that supplies the camera type and unfitted values."
        ),
    ] = "colonoscope",
    fixed_t0: Annotated[
        float | None, typer.Option("--t0", help="Fix the index's T0 at this value.")
    ] = None,
) -> None:
    """Fit the SVM and T0 to annotated pixels, and alpha and the thresholds to graded frames."""
    if not (annotations_path or grades_path):
        raise InputError("give --marks, --grades or both")
    if fixed_t0 is not None and not 0 <= fixed_t0 <= MAX_T0:
        raise InputError(f"--t0 must be from 0 to {MAX_T0}, not {fixed_t0:g}")
    validate_output_path("--out", output_path, [], [".json"])
    base = load_profile(base_name)
    frames = read_graded_frames(grades_path, image_directory) if grades_path else []

    kernel, t0 = base.svm.kernel, base.index.t0
    if annotations_path:
        kernel, t0 = _train_classifiers(annotations_path, base.camera, image_directory)
    if fixed_t0 is not None:
        t0 = fixed_t0
    examples = list(
        load_examples(
            track_progress(frames, "Reading frames", len(frames)), base.camera, classify_scene
        )
    )
    if grades_path:
        index, svm = fit_index(t0, examples), fit_svm(kernel, examples)
    else:
        index = base.index.model_copy(update={"t0": t0})
        svm = base.svm.model_copy(update={"kernel": kernel})
    # The base profile's terms of use apply as long as any of its values remain.
    terms = "" if annotations_path and grades_path else base.terms
    profile = CleansingProfile(
        name=output_path.stem, terms=terms, camera=base.camera, index=index, svm=svm
    )
    # The texture network corrects the errors of the base profile's SVM, and not those of a new one.
    if base.texture and not annotations_path:
        profile = add_texture_method(profile, base.texture.network, examples)

    if grades_path:
        print_table(build_fit_table(profile, examples))
        if rejected_count := len(frames) - len(examples):
            print(f"Frames that cannot be graded, and were excluded: {rejected_count}.")
    else:
        print(f"Without --grades, alpha and the thresholds are those of {base.name}.")
    _write_profile(output_path, profile)

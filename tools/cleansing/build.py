"""Refit the built-in cleansing profiles: python -m tools.cleansing.build"""

from collections.abc import Sequence
from pathlib import Path

from appliance.cleansing.annotations import PixelAnnotation
from appliance.cleansing.fitting import add_texture_method, fit_index, fit_svm
from appliance.cleansing.graded_frames import GradedExample
from appliance.cleansing.lookup_table import build_lookup_table
from appliance.cleansing.profile import BUILTIN_PROFILES, CameraType, CleansingProfile
from appliance.cleansing.training import extract_kernel, select_t0, train_svm
from tools.cleansing.datasets import (
    create_parser,
    load_annotations,
    load_graded_examples,
    load_ungraded_examples,
)
from tools.cleansing.texture_training import TextureSamples, generate_samples, train_texture_network

PAPER_T0 = 0.7
TERMS_OF_USE = "For research use: fitted on public research data, with model-labelled marks."


def fit_profile(
    camera: CameraType, annotations: Sequence[PixelAnnotation], examples: Sequence[GradedExample]
) -> CleansingProfile:
    """Return the profile for `camera`, trained on `annotations` and fitted to `examples`."""
    t0 = PAPER_T0 if camera == "capsule" else select_t0(annotations)
    index = fit_index(t0, examples)
    svm = fit_svm(extract_kernel(train_svm(annotations)), examples)
    return CleansingProfile(name=camera, terms=TERMS_OF_USE, camera=camera, index=index, svm=svm)


def fit_texture_method(
    profile: CleansingProfile, samples: Sequence[TextureSamples], examples: Sequence[GradedExample]
) -> CleansingProfile:
    """Return `profile` with a texture method, trained on `samples` and fitted to `examples`."""
    network = train_texture_network(samples, build_lookup_table(profile, "svm"))
    return add_texture_method(profile, network, examples)


def main() -> None:
    """Write each built-in profile to the directory `--out`."""
    parser = create_parser(__doc__)
    parser.add_argument("--out", type=Path, default=Path("models"))
    options = parser.parse_args()
    options.out.mkdir(parents=True, exist_ok=True)
    for camera in BUILTIN_PROFILES:
        annotations = load_annotations(options.data, camera)
        examples = load_graded_examples(options.data, camera)
        profile = fit_profile(camera, annotations, examples)
        if camera == "colonoscope":
            ungraded = load_ungraded_examples(options.data)
            samples = list(generate_samples(examples, ungraded))
            profile = fit_texture_method(profile, samples, examples + ungraded.transparent)
        path = options.out / f"cleansing-{camera}.json"
        path.write_text(profile.model_dump_json() + "\n")
        thresholds = {method: profile.get_thresholds(method) for method in profile.methods}
        print(f"{path}: T0 {profile.index.t0}, alpha {profile.svm.alpha}, thresholds {thresholds}")


if __name__ == "__main__":
    main()

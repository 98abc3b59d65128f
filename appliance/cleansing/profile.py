"""The cleansing profile: all grading parameters that depend on the camera.

The field names are the keys of the stored JSON file.
"""

from bisect import bisect_right
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    model_serializer,
    model_validator,
)

from appliance.common.errors import InputError
from appliance.common.json_files import read_json_file

Method = Literal["texture", "svm", "index"]
# A capsule has one white light, no dye and no processor, so a green or yellow image is bile.
CameraType = Literal["colonoscope", "capsule"]
METHODS: tuple[Method, ...] = ("texture", "svm", "index")
GRADE_NAMES = ("unacceptable", "poor", "fair", "good")
BUILTIN_PROFILES: tuple[CameraType, ...] = ("colonoscope", "capsule")
MAX_PROFILE_BYTES = 8 << 20
MAX_T0 = 100
TEXTURE_FEATURE_COUNT = 15
MAX_HIDDEN_UNITS = 256
MAX_NETWORK_WEIGHT = 1e6


def _validate_ascending(thresholds: tuple[float, float, float]) -> tuple[float, float, float]:
    if not 0 <= thresholds[0] <= thresholds[1] <= thresholds[2] <= 1:
        raise ValueError(f"thresholds must be ascending and between 0 and 1, not {thresholds}")
    return thresholds


# The minimum clean fractions for the grades poor, fair and good.
GradeThresholds = Annotated[tuple[float, float, float], AfterValidator(_validate_ascending)]
ChannelValue = Annotated[int, Field(ge=0, le=255)]
SupportVector = tuple[ChannelValue, ChannelValue, ChannelValue, float]
NetworkWeight = Annotated[float, Field(ge=-MAX_NETWORK_WEIGHT, le=MAX_NETWORK_WEIGHT)]


class _ProfileSection(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class IndexParameters(_ProfileSection):
    """The colour index classifier: a pixel is clean if R - G > `t0` * (G - B)."""

    t0: float = Field(ge=0, le=MAX_T0)
    thresholds: GradeThresholds


class SvmKernel(_ProfileSection):
    """A trained RBF SVM. Each row of `support` is red, green, blue and a signed weight."""

    sigma: float = Field(ge=8, le=1000)  # In 8-bit levels.
    intercept: float
    support: tuple[SupportVector, ...] = Field(min_length=1, max_length=50_000)


class SvmParameters(_ProfileSection):
    """The SVM classifier. `alpha` is the half-width of the linear ramp around its boundary."""

    alpha: float = Field(ge=0.001, le=100)
    thresholds: GradeThresholds
    kernel: SvmKernel


class TextureNetwork(_ProfileSection):
    """A perceptron with one hidden ReLU layer. Each tuple has one entry per hidden unit."""

    hidden_weights: tuple[tuple[NetworkWeight, ...], ...] = Field(
        min_length=1, max_length=MAX_HIDDEN_UNITS
    )
    hidden_biases: tuple[NetworkWeight, ...]
    output_weights: tuple[NetworkWeight, ...]
    output_bias: NetworkWeight

    @model_validator(mode="after")
    def _validate_shapes(self) -> "TextureNetwork":
        if any(len(row) != TEXTURE_FEATURE_COUNT for row in self.hidden_weights):
            raise ValueError(f"each row of hidden_weights must have {TEXTURE_FEATURE_COUNT} values")
        unit_count = len(self.hidden_weights)
        if not len(self.hidden_biases) == len(self.output_weights) == unit_count:
            raise ValueError(f"hidden_biases and output_weights must have {unit_count} values")
        return self


class TextureParameters(_ProfileSection):
    """The texture method: the SVM, and a `network` that finds mucosa among its dirty pixels."""

    thresholds: GradeThresholds
    network: TextureNetwork


class CleansingProfile(_ProfileSection):
    """The parameters of the classifiers for one camera. `terms` are its terms of use."""

    format: Literal[1] = 1
    name: str
    terms: str = ""
    camera: CameraType = "colonoscope"
    index: IndexParameters
    svm: SvmParameters
    texture: TextureParameters | None = None

    @model_serializer(mode="wrap")
    def _omit_absent_texture(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Releases without the texture method reject its key, even with a null value."""
        return {key: value for key, value in serialize(self).items() if value is not None}

    @property
    def methods(self) -> tuple[Method, ...]:
        """The methods that this profile has parameters for. The first is its default."""
        return tuple(method for method in METHODS if method != "texture" or self.texture)

    def get_thresholds(self, method: Method | None = None) -> GradeThresholds:
        """Return the minimum clean fractions for poor, fair and good under `method`.

        None means the default method. Raises `InputError` if `method` is not in `methods`.
        """
        sections: dict[Method, TextureParameters | SvmParameters | IndexParameters | None]
        sections = {"texture": self.texture, "svm": self.svm, "index": self.index}
        section = sections[method or self.methods[0]]
        if section is None:
            expected = " or ".join(self.methods)
            raise InputError(f"the profile {self.name} has no method {method}: use {expected}")
        return section.thresholds

    def get_grade(self, clean_fraction: float, method: Method | None = None) -> int:
        """Return the grade, 0 to 3, of a `clean_fraction` that `method` measured."""
        return bisect_right(self.get_thresholds(method), clean_fraction)


def load_profile(name_or_path: str | Path = "colonoscope") -> CleansingProfile:
    """Return the built-in profile or the profile file that `name_or_path` names.

    Raises `InputError` if the file is missing, too large or invalid.
    """
    path = Path(name_or_path)
    if str(name_or_path) in BUILTIN_PROFILES:
        path = Path(str(files("endowatch_models") / f"cleansing-{name_or_path}.json"))
    if not path.is_file():
        expected = f"{', '.join(BUILTIN_PROFILES)} or an existing file"
        raise InputError(f"{path} is not a cleansing profile: expected {expected}")
    if path.stat().st_size > MAX_PROFILE_BYTES:
        raise InputError(f"{path} exceeds the limit of {MAX_PROFILE_BYTES >> 20} MB for a profile")
    return read_json_file(path, CleansingProfile, "a cleansing profile")

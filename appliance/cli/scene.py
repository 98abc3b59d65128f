"""`endowatch scene`: whether still images are from inside the body, and their light mode."""

from pathlib import Path
from typing import Annotated

import typer

from appliance.cli.common import ConfigOption, JsonOption, SetOption, track_progress
from appliance.common.errors import InputError, join_error_messages
from appliance.common.result_model import ResultModel
from appliance.detection.scene_classifier import SceneClassifier
from appliance.settings.parsing import read_settings
from appliance.video.image_files import find_images, read_image
from appliance.video.picture_area import get_still_image_area
from appliance.video.scene import OUTSIDE_SCENE, LightMode


class SceneItem(ResultModel):
    """The scene of the image at `path`. One that is `blank` is reported as not `in_body`."""

    path: str
    in_body: bool
    light_mode: LightMode
    blank: bool

    def format_line(self) -> str:
        """Return the item as one line of text."""
        if self.in_body:
            return f"{self.path}: in the body, {self.light_mode} light"
        return f"{self.path}: {'blank' if self.blank else 'outside the body'}"


class SceneResults(ResultModel):
    """The JSON document of `endowatch scene`, with one of `items` per image."""

    items: list[SceneItem]


def run_command(
    paths: Annotated[list[Path], typer.Argument(help="Images, or directories of images.")],
    as_json: JsonOption = False,
    config_file: ConfigOption = None,
    assignments: SetOption = None,
) -> None:
    """Tell whether each image or whole screen is from inside the body, and in white light."""
    settings = read_settings(config_file, assignments or ())
    image_paths = find_images(paths)
    classifier = SceneClassifier()
    items, errors = [], []
    for path in track_progress(image_paths, "Classifying", len(image_paths)):
        try:
            frame = read_image(path)
        except (InputError, OSError) as error:
            errors.append(str(error))
            continue
        scene = classifier.classify_frame(frame, get_still_image_area(frame, settings.video.area))
        in_body, light_mode, _ = scene or OUTSIDE_SCENE
        items.append(
            SceneItem(path=str(path), in_body=in_body, light_mode=light_mode, blank=scene is None)
        )
    if items and as_json:
        print(SceneResults(items=items).format_json())
    elif items:
        print("\n".join(item.format_line() for item in items))
    if errors:
        raise InputError(join_error_messages(errors))

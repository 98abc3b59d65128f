"""The endoscope's view: a small RGB image of the wall and a lesion, with lighting and blur."""

import cv2
import numpy as np

from appliance.common.boxes import Box
from appliance.video.frame import Pixels
from appliance.video.phantom.camera import MAX_PAN, MAX_ROLL, CameraPose, PhantomCamera
from appliance.video.phantom.lesion import LesionSprite
from appliance.video.phantom.screen import PICTURE_ASPECT, create_octagon_mask
from appliance.video.phantom.wall import COLUMN_COUNT, MIN_DISTANCE, TEXELS_PER_UNIT, render_wall

HEIGHT = 448
WIDTH = round(HEIGHT * PICTURE_ASPECT)
MARGIN = round(MAX_PAN * HEIGHT)
SPRITE_COUNT = 6  # after which the lesions repeat
EXPOSURE_S = 1 / 120
ORANGE_MUCOSA, PINK_MUCOSA = np.array([(226, 146, 96), (222, 146, 124)], np.float32)
# (distance from the lumen, blur kernel size within it). Without blur the distant wall would alias.
BLUR_LEVELS = ((0.26, 3), (0.13, 7))
# (distance from the lumen, illumination)
LIGHT_CURVE = (
    (MIN_DISTANCE, 0.07),
    (0.06, 0.13),
    (0.1, 0.3),
    (0.2, 0.62),
    (0.4, 0.95),
    (0.7, 1.08),
    (1, 1),
)
UNITY_GAIN_LEVEL = 200  # the level in the light map that leaves a colour unchanged


class EndoscopeView:
    """Renders the `WIDTH` × `HEIGHT` view of the colon that `seed` determines."""

    def __init__(self, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self._camera = PhantomCamera(rng)
        mucosa_colour = ORANGE_MUCOSA + (PINK_MUCOSA - ORANGE_MUCOSA) * rng.random()
        self._field_of_view = create_octagon_mask(WIDTH, HEIGHT)
        self._sprites = [LesionSprite(rng, mucosa_colour) for _ in range(SPRITE_COUNT)]

        # The texel and light maps are centred on the lumen and have a margin, so a pan is a crop.
        y, x = np.indices((HEIGHT + 2 * MARGIN, WIDTH + 2 * MARGIN), float)
        x, y = (x - WIDTH // 2 - MARGIN) / HEIGHT, (y - HEIGHT // 2 - MARGIN) / HEIGHT
        distance = np.hypot(x, y)
        columns = np.log(distance.clip(MIN_DISTANCE) / MIN_DISTANCE) * TEXELS_PER_UNIT
        roll_margin = round(MAX_ROLL * TEXELS_PER_UNIT) + 2
        padding = ((roll_margin, roll_margin), (0, int(columns.max()) + 2), (0, 0))
        wall = np.pad(render_wall(rng, self._camera, mucosa_colour), padding, "wrap")
        self._texture = np.vstack(
            [wall, *(cv2.blur(wall, (size, size)) for _, size in BLUR_LEVELS)]
        )
        rows = np.arctan2(y, x) % (2 * np.pi) * TEXELS_PER_UNIT + roll_margin
        rows += len(wall) * sum(distance < max_distance for max_distance, _ in BLUR_LEVELS)
        self._texel_map = np.dstack([columns, rows]).astype(np.float32)
        light = np.interp(distance.ravel(), *np.transpose(LIGHT_CURVE)).reshape(distance.shape)
        rgb_light = light[..., None] ** (0.95, 1.05, 1.1)
        self._light_map = (UNITY_GAIN_LEVEL * rgb_light).astype(np.uint8)

    def render_image(self, time_s: float) -> Pixels:
        """Return the RGB image at `time_s`."""
        pose = self._camera.compute_pose(time_s)
        lumen = _compute_lumen_pixel(pose)
        x, y = MARGIN + WIDTH // 2 - int(lumen.real), MARGIN + HEIGHT // 2 - int(lumen.imag)
        window = np.s_[y : y + HEIGHT, x : x + WIDTH]
        shift = complex(pose.travel * TEXELS_PER_UNIT % COLUMN_COUNT, -pose.roll * TEXELS_PER_UNIT)
        texels = (self._texel_map[window].view(np.complex64) + np.complex64(shift)).view(np.float32)
        image = np.asarray(cv2.remap(self._texture, texels, None, cv2.INTER_LINEAR), np.uint8)
        if offset := self._camera.compute_lesion_offset(pose):
            self._sprites[pose.scene_index % SPRITE_COUNT].draw_on(image, lumen, offset * HEIGHT)
        cv2.multiply(image, self._light_map[window], image, 1 / UNITY_GAIN_LEVEL)

        motion = (self._camera.compute_pose(time_s + EXPOSURE_S).lumen - pose.lumen) * HEIGHT
        kernel_wh = [
            1 + 2 * int(abs(pixels) / 2 + 9 * pose.defocus) for pixels in (motion.real, motion.imag)
        ]
        return image if kernel_wh == [1, 1] else np.asarray(cv2.blur(image, kernel_wh))

    def get_lesion_boxes(self, time_s: float) -> dict[int, Box]:
        """Return the visible part of each lesion at `time_s`, in fractions of the image size."""
        pose = self._camera.compute_pose(time_s)
        offset = self._camera.compute_lesion_offset(pose)
        if not offset:
            return {}
        sprite = self._sprites[pose.scene_index % SPRITE_COUNT]
        outline = sprite.compute_outline(_compute_lumen_pixel(pose), offset * HEIGHT)
        mask = np.zeros_like(self._field_of_view)
        cv2.fillConvexPoly(mask, outline.round().astype(np.int32), (255,))
        x, y, width, height = cv2.boundingRect(mask & self._field_of_view)
        box = Box(x / WIDTH, y / HEIGHT, (x + width) / WIDTH, (y + height) / HEIGHT)
        return {pose.scene_index + 1: box} if box.area else {}


def _compute_lumen_pixel(pose: CameraPose) -> complex:
    lumen = pose.lumen * HEIGHT
    return complex(WIDTH // 2 + round(lumen.real), HEIGHT // 2 + round(lumen.imag))

"""A polyp sprite: a shaded, pitted dome with a shadow, rendered once and warped into each image."""

import cv2
import numpy as np
from numpy.typing import NDArray

from appliance.video.frame import Pixels
from appliance.video.phantom.noise import (
    FloatImage,
    apply_ramp,
    blend_colour,
    blur_image,
    make_noise,
)

SPRITE_SIZE, DOME_RADIUS = 224, 72  # in texels; the lumen is to the left of the sprite


class LesionSprite:
    """One polyp, with a shape drawn from `rng`, on mucosa of the RGB colour `mucosa_colour`.

    In the methods, `lumen` is the lumen's pixel position, and `offset` the lesion centre's position
    relative to it.
    """

    def __init__(self, rng: np.random.Generator, mucosa_colour: FloatImage) -> None:
        self._relative_radius = rng.uniform(0.23, 0.29)  # divided by the distance from the lumen
        shape = (SPRITE_SIZE, SPRITE_SIZE)
        y, x = (np.indices(shape, np.float32) - SPRITE_SIZE / 2) / DOME_RADIUS
        angle, edge_radius = np.arctan2(y, x), np.ones(shape, np.float32)
        for lobe_count, depth in ((2, 0.08), (3, 0.04), (5, 0.018), (8, 0.008)):
            edge_radius += depth * np.cos(lobe_count * angle + rng.uniform(0, 2 * np.pi))
        radius = np.hypot(x, y) / edge_radius  # 1 on the outline
        dome_height = np.sqrt((1 - radius**2).clip(0))

        planes = mucosa_colour[:, None, None] * np.ones(shape, np.float32)
        redness = 0.35 + 0.4 * apply_ramp(make_noise(rng, shape, 34), -1.5, 1.5)
        blend_colour(planes, (222, 108, 86), redness)
        pits = apply_ramp(np.abs(make_noise(rng, shape, 5.5)), 0.45, 0)
        blend_colour(planes, (248, 178, 156), 0.3 * pits)
        shading = 0.62 + 0.46 * dome_height + 0.08 * x + 0.03 * make_noise(rng, shape, 20)
        for plane, exponent in zip(planes, (0.8, 1.2, 1.25), strict=True):
            plane *= shading.clip(0.1) ** exponent
        spot = np.exp(-((x - 0.15) ** 2 + (y - rng.uniform(-0.3, 0.3)) ** 2) / 0.09)
        highlight = apply_ramp(2.2 * spot + 0.6 * make_noise(rng, shape, 5), 2.0, 2.5)
        blend_colour(planes, (255, 250, 246), highlight)

        # The near side blends into the wall, and the far side has a sharp edge.
        opacity = ((1 - radius) / (0.03 + 0.16 * apply_ramp(x, 0.3, 1))).clip(0, 1)
        shadow_mask = apply_ramp(np.hypot(x + 0.08, y) / edge_radius, 1.08, 1)
        shadow = 0.45 * blur_image(shadow_mask, 6) * apply_ramp(x, 1.6, 0)
        planes *= opacity
        layers = [*planes, 255 * (1 - opacity) * (1 - shadow)]  # the last is the transparency
        self._sprite = cv2.merge([cv2.convertScaleAbs(layer) for layer in layers])
        self._outline = cv2.convexHull(np.argwhere(radius.T < 1).astype(np.float32))

    def compute_outline(self, lumen: complex, offset: complex) -> FloatImage:
        """Return the convex outline, in pixels, of the lesion at `offset` from `lumen`."""
        transform = self._compute_transform(lumen, offset)
        return np.asarray(cv2.transform(self._outline, transform), np.float32)

    def draw_on(self, image: Pixels, lumen: complex, offset: complex) -> None:
        """Composite the lesion onto the RGB `image`, at `offset` from `lumen`."""
        centre = lumen + offset
        half_size = abs(offset) * self._relative_radius * SPRITE_SIZE / DOME_RADIUS / 2
        x1, x2 = (max(0, round(centre.real + sign * half_size)) for sign in (-1, 1))
        y1, y2 = (max(0, round(centre.imag + sign * half_size)) for sign in (-1, 1))
        region = image[y1:y2, x1:x2]
        if not region.size:
            return
        transform = self._compute_transform(lumen - complex(x1, y1), offset)
        size_wh = (region.shape[1], region.shape[0])
        *colour, transparency = cv2.split(
            cv2.warpAffine(self._sprite, transform, size_wh, borderValue=(0, 0, 0, 255))
        )
        background = cv2.multiply(region, cv2.merge([transparency] * 3), scale=1 / 255)
        region[:] = cv2.add(background, cv2.merge(colour))

    def _compute_transform(self, lumen: complex, offset: complex) -> NDArray[np.float64]:
        """Return the affine transform from sprite texels to image pixels."""
        scale = offset * self._relative_radius / DOME_RADIUS  # complex, so it also rotates
        shift = lumen + offset - scale * complex(SPRITE_SIZE, SPRITE_SIZE) / 2
        return np.array(
            [[scale.real, -scale.imag, shift.real], [scale.imag, scale.real, shift.imag]]
        )

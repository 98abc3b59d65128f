"""The colon wall as a log-polar texture: rows are angles, and columns are log distances.

In these coordinates withdrawal and roll are translations, and a round bubble stays round.
"""

import cv2
import numpy as np

from appliance.video.frame import Pixels
from appliance.video.phantom.camera import LESION_DISTANCE, SCENE_COUNT, SCENE_TRAVEL, PhantomCamera
from appliance.video.phantom.noise import (
    FloatImage,
    apply_ramp,
    blend_colour,
    blur_image,
    make_noise,
)

ROW_COUNT = 1536
TEXELS_PER_UNIT = ROW_COUNT / (2 * np.pi)  # per radian, and per unit of travel
MIN_DISTANCE = 0.035  # of the first column from the lumen, at a travel of 0
COLUMN_COUNT = round(SCENE_COUNT * SCENE_TRAVEL * TEXELS_PER_UNIT)
SHAPE = (ROW_COUNT, COLUMN_COUNT)
FOLDS_PER_SCENE = 3
VESSEL_COUNT = 70
BUBBLE_CLUSTER_COUNT = 3 * SCENE_COUNT
# The rim and two highlights of a bubble: offset and size in radii, brightness, line thickness.
BUBBLE_CIRCLES = ((0, 1, 70, 1), (0.3, 0.12, 255, cv2.FILLED), (-0.3, 0.07, 255, cv2.FILLED))


def render_wall(
    rng: np.random.Generator, camera: PhantomCamera, mucosa_colour: FloatImage
) -> Pixels:
    """Return a random RGB texture from `rng` with the base colour `mucosa_colour`.

    The folds are aligned with the lesion positions of `camera`.
    """
    after_crest, before_crest = _compute_fold_distances(rng, camera)
    coverage = apply_ramp(after_crest, 0, 1.5)  # antialiasing: a crest lies between two texels
    crest = coverage * np.exp(-after_crest / 26)
    planes = mucosa_colour[:, None, None] * np.ones(SHAPE, np.float32)
    blend_colour(planes, (205, 92, 78), 0.22 * apply_ramp(make_noise(rng, SHAPE, 70, 40), -1.5, 2))
    blend_colour(planes, (160, 48, 44), 0.5 * _render_vessels(rng) * (1 - crest))
    blend_colour(planes, (240, 170, 140), 0.3 * crest)
    _add_stool(rng, planes)

    wrinkles = make_noise(rng, SHAPE, 150, 11)
    shading = (0.84 + 0.34 * crest) * (1 - 0.22 * np.exp(-after_crest / 4))
    shading = shading * (1 - 0.36 * np.exp(-before_crest / 34))
    shading = 0.54 + coverage * (shading - 0.54)
    # On a wall that is smoother than real mucosa, the detector classifies any vessel as a polyp.
    grain = make_noise(rng, SHAPE, 3)
    shading *= 1 + 0.018 * wrinkles + 0.035 * grain + 0.04 * make_noise(rng, SHAPE, 170)
    blurred_shading = blur_image(np.asarray(shading, np.float32), 1.0)
    # Light in a recess has been reflected by mucosa, so shadows are redder.
    for plane, exponent in zip(planes, (0.9, 1.15, 1.25), strict=True):
        plane *= blurred_shading**exponent

    gloss = 0.8 * make_noise(rng, SHAPE, 90, 50) + 1.3 * np.exp(-(((after_crest - 13) / 6) ** 2))
    highlights = apply_ramp(0.75 * make_noise(rng, SHAPE, 7, 3) + gloss, 2.9, 3.5)
    blend_colour(planes, (255, 252, 248), np.maximum(highlights, _render_bubbles(rng)))
    return np.asarray(cv2.merge([cv2.convertScaleAbs(plane) for plane in planes]), np.uint8)


def _compute_fold_distances(
    rng: np.random.Generator, camera: PhantomCamera
) -> tuple[FloatImage, FloatImage]:
    """Return each texel's distance after its own fold's crest, and before the next fold's."""
    angle = np.arange(ROW_COUNT) / TEXELS_PER_UNIT
    crests = []
    for fold_index in range(SCENE_COUNT * FOLDS_PER_SCENE):
        phases = rng.uniform(0, 2 * np.pi, 4)
        # The three taeniae coli give the haustra the shape of rounded triangles.
        profile = 0.2 * np.cos(angle + phases[0]) + 0.08 * np.cos(2 * angle + phases[1])
        profile -= 0.18 * np.hypot(np.sin(1.5 * angle + phases[2]), 0.3)
        profile += 0.008 * np.cos(7 * angle + phases[3])
        scene_position = fold_index / FOLDS_PER_SCENE
        # Each lesion is on a crest, so that it never appears to float over a recess.
        lesion_bearing = camera.get_bearing(int(scene_position))
        profile -= np.interp(lesion_bearing, angle, profile, period=2 * np.pi)
        log_distance = np.log(0.9 * LESION_DISTANCE / MIN_DISTANCE) + scene_position * SCENE_TRAVEL
        crests.append((log_distance + profile) * TEXELS_PER_UNIT)
    after_crest, before_crest = np.empty((2, *SHAPE), np.float32)
    columns = np.arange(COLUMN_COUNT)
    for row, row_crests in enumerate(np.transpose(crests) % COLUMN_COUNT):
        wrapped = [row_crests - COLUMN_COUNT, row_crests, row_crests + COLUMN_COUNT]
        edges = np.sort(np.concatenate(wrapped))
        next_index = np.searchsorted(edges, columns)
        after_crest[row] = columns - edges[next_index - 1]
        before_crest[row] = edges[next_index] - columns
    return after_crest, before_crest


def _render_vessels(rng: np.random.Generator) -> FloatImage:
    """Return the opacity of branching random walks.

    Each keeps its mean heading, because an arc would look like the outline of a flat polyp.
    """
    canvas = np.zeros(SHAPE, np.uint8)
    starts = rng.uniform(0, (COLUMN_COUNT, ROW_COUNT), (VESSEL_COUNT, 2))
    headings = rng.normal(np.pi / 2, 0.35, VESSEL_COUNT)
    headings = headings + np.pi * rng.integers(2, size=VESSEL_COUNT)
    for step_length, level in ((12.0, 255), (6.5, 190), (3.5, 110)):
        angles = headings[:, None] + 0.45 * make_noise(rng, (len(starts), 24), 1, 2)
        directions = np.dstack([np.cos(angles), np.sin(angles)])
        paths = starts[:, None] + step_length * directions.cumsum(1)
        lines = list((paths * 16).astype(np.int32))  # 4 fractional bits
        cv2.polylines(canvas, lines, False, (level,), 1, cv2.LINE_AA, 4)
        starts = paths[:, 3::6].reshape(-1, 2)
        headings = headings.repeat(4) + rng.choice([-0.5, 0.5], len(starts))
    vessels = blur_image(apply_ramp(canvas.astype(np.float32), 0, 255), 1.1)
    return vessels * apply_ramp(make_noise(rng, SHAPE, 160), -2, 1)


def _add_stool(rng: np.random.Generator, planes: FloatImage) -> None:
    """Blend irregular patches of yellow fluid into `planes`, with particles in and around them."""
    fluid = make_noise(rng, SHAPE, 300, 90) + 0.3 * make_noise(rng, SHAPE, 60, 9)
    particles = make_noise(rng, SHAPE, 6, 4)
    blend_colour(planes, (214, 158, 52), 0.7 * apply_ramp(fluid + 0.08 * particles, 1.0, 1.7))
    blend_colour(planes, (176, 122, 36), 0.7 * apply_ramp(fluid + 0.6 * particles, 2.1, 2.6))


def _render_bubbles(rng: np.random.Generator) -> FloatImage:
    """Return the opacity of the white in clusters of bubbles that do not overlap."""
    canvas = np.zeros(SHAPE, np.uint8)
    for cluster_index in range(BUBBLE_CLUSTER_COUNT):
        cluster_x = (cluster_index + 0.5) * COLUMN_COUNT / BUBBLE_CLUSTER_COUNT
        cluster_y = rng.uniform(150, ROW_COUNT - 150)
        bubbles: list[tuple[complex, float]] = []
        for radius in np.sort(2 + rng.exponential(2, 90).clip(0, 4.5))[::-1]:
            centre = complex(*rng.normal((cluster_x, cluster_y), (6, 38)))
            if all(abs(centre - other) > radius + other_radius for other, other_radius in bubbles):
                bubbles.append((centre, radius))
        for centre, radius in bubbles:
            for offset, size, level, thickness in BUBBLE_CIRCLES:
                point = round(16 * centre.real), round(16 * (centre.imag + offset * radius))
                scaled_radius = round(16 * size * radius)  # 4 fractional bits
                cv2.circle(canvas, point, scaled_radius, (level,), thickness, cv2.LINE_AA, 4)
    return apply_ramp(canvas.astype(np.float32), 0, 255)

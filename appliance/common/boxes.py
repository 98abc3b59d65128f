"""Bounding boxes and scored detections."""

from typing import NamedTuple

SAME_LESION_MIN_OVERLAP = 0.5  # intersection as a fraction of the smaller box's area


class Box(NamedTuple):
    """A bounding box in source pixels. The right (`x2`) and bottom (`y2`) edges are exclusive."""

    x1: float
    y1: float
    x2: float
    y2: float

    @property
    def width(self) -> float:
        """The width in pixels."""
        return self.x2 - self.x1

    @property
    def height(self) -> float:
        """The height in pixels."""
        return self.y2 - self.y1

    @property
    def area(self) -> float:
        """The area in square pixels."""
        return self.width * self.height

    @property
    def centre(self) -> tuple[float, float]:
        """The centre as (x, y)."""
        return (self.x1 + self.x2) / 2, (self.y1 + self.y2) / 2

    def compute_intersection_area(self, other: "Box") -> float:
        """Return the area that this box and `other` have in common."""
        width = min(self.x2, other.x2) - max(self.x1, other.x1)
        height = min(self.y2, other.y2) - max(self.y1, other.y1)
        return max(width, 0) * max(height, 0)

    def compute_iou(self, other: "Box") -> float:
        """Return the intersection over union with `other`, from 0 to 1."""
        intersection = self.compute_intersection_area(other)
        return intersection / (self.area + other.area - intersection) if intersection else 0.0

    def overlaps_same_lesion(self, other: "Box") -> bool:
        """Return whether this box and `other` overlap so much that they can bound one lesion."""
        smaller_area = min(self.area, other.area)
        return self.compute_intersection_area(other) > SAME_LESION_MIN_OVERLAP * smaller_area

    def is_within(self, other: "Box") -> bool:
        """Return whether `other` contains this box."""
        return self.compute_union(other) == other

    def compute_union(self, other: "Box") -> "Box":
        """Return the smallest box that contains this box and `other`."""
        return Box(
            min(self.x1, other.x1),
            min(self.y1, other.y1),
            max(self.x2, other.x2),
            max(self.y2, other.y2),
        )

    def translate_by(self, dx: float, dy: float) -> "Box":
        """Return this box moved right by `dx` and down by `dy`."""
        return Box(self.x1 + dx, self.y1 + dy, self.x2 + dx, self.y2 + dy)

    def expand_by(self, margin: float) -> "Box":
        """Return this box with `margin` added on each side."""
        return Box(self.x1 - margin, self.y1 - margin, self.x2 + margin, self.y2 + margin)

    def round_coordinates(self) -> "Box":
        """Return this box with each coordinate rounded to the nearest integer."""
        return Box(*map(round, self))


class Detection(NamedTuple):
    """A candidate lesion: its bounding `box`, and a `score` from 0 to 1."""

    box: Box
    score: float

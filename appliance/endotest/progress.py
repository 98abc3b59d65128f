"""The interface through which long operations report their progress."""

from collections.abc import Callable, Iterable
from typing import Protocol, TypeVar

ItemT = TypeVar("ItemT")


class ProgressTracker(Protocol):
    """A function that wraps an iterable, and observes the iteration."""

    def __call__(
        self,
        items: Iterable[ItemT],
        title: str,
        total: float | None,
        get_position: Callable[[ItemT], float] | None = None,
        /,
    ) -> Iterable[ItemT]:
        """Yield `items`. `get_position`, or else the item count, advances towards `total`."""


def ignore_progress(
    items: Iterable[ItemT],
    title: str,
    total: float | None,
    get_position: Callable[[ItemT], float] | None = None,
) -> Iterable[ItemT]:
    """Return `items`. This is the `ProgressTracker` that reports nothing."""
    return items

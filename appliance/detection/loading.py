"""Loading and verification of a network, independent of what its outputs mean."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from appliance.common.errors import InputError
from appliance.detection.known_answer import create_test_image, matches_known_answer
from appliance.detection.model_card import KnownAnswer
from appliance.detection.runtimes import Runtime, open_runtime

MAX_RUNTIME_MESSAGE_LENGTH = 400


class UnsupportedModelError(Exception):
    """A network's input or output is unsupported. The message gives the reason but not the path."""


class NetworkCard(Protocol):
    """The part of a card that is needed to load and verify any kind of network."""

    @property
    def sha256(self) -> str:
        """The hash of the model file."""

    @property
    def size(self) -> int:
        """The width and height of the input image."""

    @property
    def known_answer(self) -> KnownAnswer | None:
        """The expected outputs for the test image, if the card has them."""


def open_verified_runtime(
    model_path: Path, model_bytes: bytes, card: NetworkCard, runtime: str | Runtime
) -> Runtime:
    """Return a runtime for a model that matches its card's hash and known answer.

    Args:
        model_path: The model's path, for error messages.
        model_bytes: The content of that file.
        card: The model's card.
        runtime: A runtime's name, or a runtime that has already loaded this model.

    Raises:
        InputError: The verification failed, or the runtime is unavailable. Use
            `explain_model_errors` for the exceptions of the inference libraries.
    """
    if hashlib.sha256(model_bytes).hexdigest() != card.sha256:
        raise InputError(f"{model_path} is corrupt: its SHA-256 differs from its card's sha256")
    if isinstance(runtime, str):
        runtime = open_runtime(runtime, model_bytes, card.size)
    if card.known_answer:
        outputs = runtime.run_inference(create_test_image(card.size))
        if not matches_known_answer(outputs, card.known_answer):
            raise InputError(f"{model_path} fails its known-answer test on {runtime.name}")
    return runtime


@contextmanager
def explain_model_errors(model_path: Path, hint: str = "") -> Iterator[None]:
    """Convert any exception to a one-line `InputError` that names `model_path`.

    `hint` precedes the message of an inference library.
    """
    try:
        yield
    except InputError:
        raise
    except UnsupportedModelError as error:
        raise InputError(f"{model_path} cannot be used: {error}") from error
    except Exception as error:  # the inference libraries' exceptions have no common base class
        reason = " ".join(str(error).split())[-MAX_RUNTIME_MESSAGE_LENGTH:]
        if hint:
            reason = f"{hint}. Runtime error: {reason}"
        raise InputError(f"{model_path} cannot be run: {reason}") from error

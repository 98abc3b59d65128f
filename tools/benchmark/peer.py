"""The client of the Ultralytics peer, which is AGPL and so has its own environment and process."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from appliance.video.frame import Pixels
from tools.benchmark.context import BenchmarkContext, BenchmarkError

PEER_PACKAGES = ["ultralytics", "onnx", "onnxslim", "onnxruntime", "openvino", "nncf"]
PEER_SCRIPT = Path(__file__).with_name("peer_process.py").absolute()
RESPONSE_PREFIX = "response "  # distinguishes a response from the libraries' own output

# By name, functions that return the milliseconds per frame, of one round or of a video's path.
PeerRounds = dict[str, Callable[..., float]]


def _ensure_environment(directory: Path) -> Path:
    """Create the virtual environment in `directory` if it is missing. Return its Python."""
    python, stamp_path = directory / "bin" / "python", directory / "ready"
    if not stamp_path.exists():
        subprocess.run([sys.executable, "-m", "venv", directory], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *PEER_PACKAGES], check=True)
        stamp_path.touch()
    return python


def _send_request(peer: "subprocess.Popen[str]", request: str) -> str:
    assert peer.stdin is not None
    assert peer.stdout is not None
    print(request, file=peer.stdin, flush=True)
    for line in peer.stdout:
        if line.startswith(RESPONSE_PREFIX):
            return line.removeprefix(RESPONSE_PREFIX).strip()
    raise BenchmarkError(f"the Ultralytics process exited during {request!r}; its error is above")


def _run_round(peer: "subprocess.Popen[str]", export_name: str, video: Path | None = None) -> float:
    return float(_send_request(peer, f"{export_name};{video.absolute() if video else ''}"))


@contextmanager
def start_ultralytics(
    context: BenchmarkContext, images_bgr: Pixels, input_size: int, frames_per_round: int
) -> Iterator[PeerRounds]:
    """Start the peer, and yield a round function for each of its exports at `input_size`.

    A round processes `frames_per_round` frames from `images_bgr`, timed by the clock of `context`.
    """
    python = _ensure_environment(context.peer_environment.absolute())
    export_directory = context.peer_environment / f"exports-{input_size}"
    export_directory.mkdir(exist_ok=True)
    clock_name = "process_time" if context.cpu_time else "perf_counter"
    with tempfile.NamedTemporaryFile(suffix=".npy") as images_file:
        np.save(images_file.name, images_bgr)
        arguments = (PEER_SCRIPT, images_file.name, input_size, frames_per_round, clock_name)
        with subprocess.Popen(
            [str(python), "-I", *map(str, arguments)],
            cwd=export_directory,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as peer:
            names = _send_request(peer, "exports").split(";")
            yield {f"Ultralytics {name}": partial(_run_round, peer, name) for name in names}

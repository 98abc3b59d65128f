import json
import os
import shutil
from dataclasses import dataclass
from pathlib import Path

# As `endowatch` does, before NumPy loads: on a busy machine, spare BLAS threads only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import pytest
from hypothesis import settings

from appliance.cli.main import run
from appliance.detection.model_card import SHIPPED_MODELS, SMALL_MODEL

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that run live video, so that CI can run them without competing load."""
    for item in items:
        if "gstreamer" in item.fixturenames or "realtime" in item.name:
            item.add_marker("realtime")


@pytest.fixture(scope="session")
def data():
    """The directory of real colonoscopy data, which cannot be distributed."""
    if not (directory := os.environ.get("ENDOWATCH_DATA")):
        pytest.skip("needs real data: set ENDOWATCH_DATA")
    return Path(directory)


@pytest.fixture(scope="session")
def gstreamer():
    """Skip the test if the GStreamer binding is not installed."""
    pytest.importorskip("appliance.devices.gstreamer", exc_type=ImportError)


@dataclass
class CommandResult:
    """The exit code and the captured output of one `endowatch` command."""

    exit_code: int
    stdout: str
    stderr: str

    def is_refusal(self, *texts):
        """Return whether the exit code is 2 and stderr is one line with all of `texts`."""
        return (
            self.exit_code == 2
            and len(self.stderr.splitlines()) == 1
            and all(text in self.stderr for text in texts)
        )


@pytest.fixture
def endowatch(capfd):
    """A function that runs the command line in this process and returns a `CommandResult`."""

    def run_command(*arguments):
        capfd.readouterr()
        exit_code = run([str(argument) for argument in arguments])
        return CommandResult(exit_code, *capfd.readouterr())

    return run_command


@pytest.fixture
def wrong_model(tmp_path):
    """The shipped model, with a card whose known answer it does not produce."""
    model = Path(shutil.copy(SHIPPED_MODELS[SMALL_MODEL], tmp_path / "wrong.onnx"))
    card = json.loads(SHIPPED_MODELS[SMALL_MODEL].with_suffix(".json").read_text())
    for row in card["known_answer"]["logits"]:
        row[4] -= 3
    model.with_suffix(".json").write_text(json.dumps(card))
    return model

import numpy as np
import pytest

from appliance.detection.detector import Detector
from appliance.detection.known_answer import create_test_image
from appliance.detection.runtimes.compiled_cache import MAX_CACHED_NETWORKS, CompiledNetworkCache


@pytest.fixture(autouse=True)
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "endowatch/compiled"


def test_entry_is_found_only_for_the_same_model_and_dependencies():
    CompiledNetworkCache(b"model", "v1").write(b"network")
    assert CompiledNetworkCache(b"model", "v1").read() == b"network"
    assert (
        CompiledNetworkCache(b"model", "v2").read()
        is CompiledNetworkCache(b"other", "v1").read()
        is None
    )


@pytest.mark.parametrize(
    "corrupt",
    [lambda content: content[:-1], lambda content: content[:-1] + b"\0", lambda content: b""],
)
def test_corrupt_entry_is_ignored_and_can_be_replaced(cache_directory, corrupt):
    (cache := CompiledNetworkCache(b"model")).write(b"network")
    (file,) = cache_directory.iterdir()
    file.write_bytes(corrupt(file.read_bytes()))
    assert cache.read() is None
    cache.write(b"network")
    assert cache.read() == b"network"


def test_unwritable_cache_directory_is_ignored(cache_directory):
    cache_directory.parent.write_text("a file, not a directory")
    CompiledNetworkCache(b"model").write(b"network")
    assert CompiledNetworkCache(b"model").read() is None


def test_cache_evicts_the_oldest_entries(cache_directory):
    for version in range(MAX_CACHED_NETWORKS + 3):
        CompiledNetworkCache(b"model", version).write(b"network")
    assert len(list(cache_directory.iterdir())) == MAX_CACHED_NETWORKS
    assert CompiledNetworkCache(b"model", version).read()


def test_openvino_gives_the_same_output_without_compiling_again(monkeypatch):
    module = pytest.importorskip("appliance.detection.runtimes.openvino")
    first = Detector(runtime="openvino")
    monkeypatch.setattr(module.openvino.Core, "compile_model", None)
    second, image = Detector(runtime="openvino"), create_test_image(first.card.size)
    assert np.array_equal(
        second.runtime.run_inference(image)[0], first.runtime.run_inference(image)[0]
    )

"""The GPU runtimes, the GPU process and the fallback to the CPU, on a fake GPU."""

import time
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("onnxruntime")

from appliance.common.errors import DeviceError, InputError
from appliance.daemon.detector import gpu_fallback, gpu_process
from appliance.daemon.detector.gpu_fallback import GpuFallbackDetector, get_gpu_runtime_candidates
from appliance.daemon.detector.gpu_process import GpuProcess
from appliance.detection import runtimes
from appliance.detection.detector import Detector, load_detector_runtime
from appliance.detection.known_answer import create_test_image
from appliance.detection.model_card import SMALL_MODEL
from appliance.detection.runtimes.engine_cache import MAX_CACHED_ENGINES, open_engine_directory
from appliance.video.image_files import read_image
from tests.support import fake_gpu
from tests.support.toy_classifier import INPUT_SIZE, load_classifier_runtime, write_classifier
from tests.support.toy_yolo import RED, write_image, write_onnx

SQUARE = (32, 48, 48, 64)


@pytest.fixture(autouse=True)
def _isolate_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def gpu_flags(tmp_path, monkeypatch):
    """The control directory of a fake GPU, in this process and in its children."""
    (tmp_path / "sitecustomize.py").write_text(fake_gpu.build_sitecustomize(tmp_path))
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{Path(__file__).parents[2]}")
    monkeypatch.setattr(gpu_process, "INFERENCE_TIMEOUT_S", 2)  # for a machine under load
    fake_gpu.install_fake_gpu(tmp_path, monkeypatch.setattr)
    return tmp_path


@pytest.fixture
def model(tmp_path):
    return write_onnx(tmp_path / "best.onnx")


@pytest.fixture
def frame(tmp_path):
    return read_image(write_image(tmp_path / "a.png", (128, 96), (SQUARE, RED)))


def analyse_until_active(detector, frame, runtime, note=""):
    """Analyse `frame` until `runtime` and `note` are active. Every result must have the square."""
    deadline_s = time.monotonic() + 60
    while time.monotonic() < deadline_s:
        assert detector.detect_lesions(frame, frame.bounds).detections[0].box == SQUARE
        if (detector.active_model.model.runtime, detector.active_model.note) == (runtime, note):
            return
        time.sleep(0.05)
    pytest.fail(f"the active model is still {detector.active_model}")


@pytest.mark.parametrize("fault", ["crash", "hang", "nan"])
def test_cpu_detects_during_engine_build_and_after_gpu_failure(gpu_flags, model, frame, fault):
    cpu_runtime = Detector(model).runtime.name
    (gpu_flags / "building").touch()
    detector = GpuFallbackDetector(model, "tensorrt")
    analyse_until_active(detector, frame, cpu_runtime)
    (gpu_flags / "building").unlink()
    analyse_until_active(detector, frame, "tensorrt")
    (gpu_flags / fault).touch()
    analyse_until_active(detector, frame, cpu_runtime, "GPU failed: using CPU")


def test_auto_without_openvino_uses_the_best_gpu_runtime_that_loads(
    gpu_flags, model, frame, monkeypatch
):
    assert get_gpu_runtime_candidates("auto", "openvino") == ()
    assert get_gpu_runtime_candidates("onnxruntime", "onnxruntime") == ()
    monkeypatch.setattr(runtimes, "get_installed_runtimes", lambda _: ["onnxruntime"])
    (gpu_flags / "no-tensorrt").touch()
    detector = GpuFallbackDetector(model, "auto")
    analyse_until_active(detector, frame, "cuda")
    (gpu_flags / "crash").touch()
    analyse_until_active(detector, frame, "onnxruntime", "GPU failed: using CPU")


@pytest.mark.usefixtures("gpu_flags")
def test_shipped_model_replaces_one_that_is_too_slow_on_the_cpu(model, monkeypatch):
    monkeypatch.setattr(gpu_fallback, "MAX_RESULT_AGE_US", 0)
    monkeypatch.setattr(gpu_fallback, "start_thread", lambda target: None)
    monkeypatch.setattr(gpu_fallback, "GpuProcess", lambda *arguments: None)
    active_model = GpuFallbackDetector(model, "cuda").active_model
    assert active_model.model == Detector(SMALL_MODEL).model_info
    assert active_model.note == "GPU starting: using shipped model"


@pytest.mark.usefixtures("gpu_flags")
def test_one_gpu_process_runs_several_networks_with_several_outputs(model, frame, tmp_path):
    classifier = write_classifier(tmp_path / "classifier.onnx")
    loaders = [partial(load_detector_runtime, model), partial(load_classifier_runtime, classifier)]
    image = create_test_image(INPUT_SIZE)
    with closing(GpuProcess(loaders, ["cuda"])) as process:
        detector_runtime, classifier_runtime = process.wait_for_runtimes()
        means, red = classifier_runtime.run_inference(image)
        (detection,) = Detector(model, detector_runtime).detect(frame, frame.bounds, 0.5)
        assert detection.box == SQUARE
        # The detector's inference has not overwritten the classifier's outputs.
        np.testing.assert_allclose(means, image.mean((0, 1)), atol=0.01)
        assert np.array_equal(red, image[..., 0])


@pytest.mark.usefixtures("gpu_flags")
def test_gpu_process_fails_if_any_network_does_not_load(model, tmp_path):
    loaders = [partial(load_detector_runtime, path) for path in (model, tmp_path / "absent.onnx")]
    with closing(GpuProcess(loaders, ["cuda"])) as process, pytest.raises(DeviceError):
        process.wait_for_runtimes()


def test_engine_is_built_once_and_again_for_new_weights(gpu_flags, model):
    def load_and_count_builds():
        assert Detector(model, "tensorrt").runtime.name == "tensorrt"
        return len((gpu_flags / "builds").read_text().splitlines())

    assert (load_and_count_builds(), load_and_count_builds()) == (1, 1)
    write_onnx(model, outlier_gain=2)
    assert load_and_count_builds() == 2


def test_engine_is_discarded_after_a_failed_build_or_load():
    with open_engine_directory(b"model", "1") as directory:
        (directory / "engine").touch()
    with pytest.raises(RuntimeError), open_engine_directory(b"model", "1"):
        raise RuntimeError
    with open_engine_directory(b"model", "1") as directory:
        assert not list(directory.iterdir())


def test_engine_cache_evicts_the_oldest_entries():
    for version in range(MAX_CACHED_ENGINES + 2):
        with open_engine_directory(b"model", str(version)) as directory:
            pass
    assert len(list(directory.parent.glob("*-*"))) == MAX_CACHED_ENGINES
    assert directory.is_dir()


def test_gpu_runtime_fails_instead_of_silently_using_another_provider(gpu_flags, model):
    (gpu_flags / "no-tensorrt").touch()
    with pytest.raises(InputError, match="tensorrt did not start"):
        Detector(model, "tensorrt")


def test_error_names_the_missing_gpu_package(model, monkeypatch):
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: [fake_gpu.CPU_PROVIDER])
    core = pytest.importorskip("appliance.detection.runtimes.openvino").openvino.Core
    monkeypatch.setattr(core, "available_devices", ["CPU"])
    for runtime, package in (("cuda", "onnxruntime-gpu"), ("openvino-gpu", "intel-opencl-icd")):
        with pytest.raises(InputError, match=package):
            Detector(model, runtime)

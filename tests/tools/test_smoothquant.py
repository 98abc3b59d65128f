import numpy as np
import pytest

onnx = pytest.importorskip("onnx")

from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from tools.quantization.smoothquant import apply_smoothquant, find_token_tensors


def test_smoothquant_narrows_the_input_range_and_preserves_the_outputs():
    rng = np.random.default_rng(0)
    tokens = rng.normal([0, 0, 0, 90], [1, 1, 1, 30], (200, 4)).astype(np.float32)
    initializers = [
        numpy_helper.from_array(rng.normal(size=shape).astype(np.float32), f"{name}.{part}")
        for name in "qk"
        for part, shape in (("w", (3, 4)), ("b", 3))
    ]
    layers = [helper.make_node("Gemm", ["x", f"{n}.w", f"{n}.b"], [n], transB=1) for n in "qk"]
    value_infos = [
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in "xqk"
    ]
    model = helper.make_model(
        helper.make_graph(layers, "g", value_infos[:1], value_infos[1:], initializers)
    )
    before = ReferenceEvaluator(model).run(None, {"x": tokens})

    apply_smoothquant(model.graph, [{"x": tokens}])
    (smoothed_name,) = find_token_tensors(model.graph)
    *after, smoothed = ReferenceEvaluator(model).run(["q", "k", smoothed_name], {"x": tokens})
    np.testing.assert_allclose(after, before, atol=1e-3)
    assert np.ptp(smoothed) < np.ptp(tokens) / 5

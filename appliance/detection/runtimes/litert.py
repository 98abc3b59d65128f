"""LiteRT, or its predecessor `tflite-runtime`, on any CPU."""

import os
import warnings
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from appliance.common.native_stderr import redirect_native_stderr
from appliance.detection.runtimes import RUNTIMES, InputSpec, Tensor

PACKAGE = next(filter(find_spec, RUNTIMES["litert"].packages))
# JetPack 6 requires this Python version, so the user cannot act on the warning.
warnings.filterwarnings("ignore", "ai-edge-litert support for Python 3.10", FutureWarning)


class LiteRtRuntime:
    """The `Runtime` called `name` for TFLite `model_bytes`, whose input size is always static."""

    version = str(import_module(PACKAGE).__version__)

    def __init__(self, name: str, model_bytes: bytes, dynamic_size: int) -> None:
        self.name = name
        # LiteRT logs its delegate on standard error, and has no option to disable that.
        with Path(os.devnull).open("wb") as null, redirect_native_stderr(null.fileno()):
            interpreter_class = import_module(f"{PACKAGE}.interpreter").Interpreter
            self._interpreter = interpreter_class(model_content=model_bytes, num_threads=1)
            self._interpreter.allocate_tensors()
        input_details = self._interpreter.get_input_details()[0]
        self._input_index = input_details["index"]
        self._outputs = [
            (details["index"], *details["quantization"])
            for details in self._interpreter.get_output_details()
        ]
        shape, dtype = tuple(input_details["shape"].tolist()), np.dtype(input_details["dtype"]).name
        self.input = InputSpec(shape, dtype, *input_details["quantization"])

    def run_inference(self, image: Tensor) -> tuple[Tensor, ...]:
        """Return every output for `image`, dequantized and without the batch axis."""
        self._interpreter.set_tensor(self._input_index, image[None])
        self._interpreter.invoke()
        outputs = []
        for index, scale, zero_point in self._outputs:
            output = self._interpreter.get_tensor(index)[0]
            if scale:
                output = (output.astype(np.float32) - zero_point) * np.float32(scale)
            outputs.append(output)
        return tuple(outputs)

"""Print the requirements of Endowatch's wheel, adjusted for a GPU build of ONNX Runtime.

Usage: requirements.py ENDOWATCH_WHEEL [VENDOR_WHEEL]...

Jetson's GPU build is not on PyPI and has a different distribution name, so pip would overwrite it
with the CPU build. It may be installed already, or be one of the vendor wheels.
"""

import sys
from importlib.metadata import distributions

endowatch_wheel, *vendor_wheels = sys.argv[1:]
(distribution,) = distributions(path=[endowatch_wheel])
requirements = [line for line in distribution.requires or () if "extra ==" not in line]
if any(distributions(name="onnxruntime-gpu", path=[*sys.path, *vendor_wheels])):
    requirements = [line for line in requirements if not line.startswith("onnxruntime")]
    requirements.append("numpy<2")  # JetPack 6's build is compiled against NumPy 1
print(*requirements, sep="\n")

"""Endowatch: real-time polyp detection for colonoscopy. Not a certified medical device."""

import os

__version__ = "0.3.0"

# ONNX Runtime reads this when it is imported, and otherwise reports to its maker.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("OPENCV_LOG_LEVEL", "SILENT")  # a bad image gets one line, ours

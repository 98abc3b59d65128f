"""Fitting and evaluation of the built-in cleansing profiles."""

import os

# As in the `endowatch` command: idle OpenBLAS threads only spin.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

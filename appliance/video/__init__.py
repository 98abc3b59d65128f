"""Frames: pixel formats, file input and output, image analysis and the synthetic phantom."""

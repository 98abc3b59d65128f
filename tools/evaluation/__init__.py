"""Accuracy of a detector on labelled still images."""

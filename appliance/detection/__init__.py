"""Polyp detection in one frame: model cards, inference runtimes and output decoding."""

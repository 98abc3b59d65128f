"""Measures the presets with the shipped networks, on rendered camera paths."""

"""Extraction of markers from a screen recording of a closed detection system."""

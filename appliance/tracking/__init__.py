"""Converts per-frame detections into stable markers and alerts, using frame timestamps only."""

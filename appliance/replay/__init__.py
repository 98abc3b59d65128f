"""Runs recorded video through the frame pipeline, and writes the results to a directory."""

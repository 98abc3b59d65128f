"""Benchmarks of every command and source format, compared with the project's targets."""

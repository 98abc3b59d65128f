"""The shipped models, each with its card."""

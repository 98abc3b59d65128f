"""The state of a procedure: its lifecycle, landmarks, pause and mute. Callers supply all times."""

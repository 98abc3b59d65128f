"""Algorithm version 1, which recomputes the journals of releases 0.1.0 to 0.3.0."""

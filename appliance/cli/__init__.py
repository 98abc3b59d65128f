"""One thin file per command, imported only when it is run."""

"""Training and evaluation of the scene network. Run it with `python -m tools.scene`."""

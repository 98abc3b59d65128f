"""The checks of `endowatch doctor`."""

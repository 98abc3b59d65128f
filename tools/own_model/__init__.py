"""Training of a model on a clinic's labelled recordings or images."""

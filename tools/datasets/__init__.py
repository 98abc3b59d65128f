"""Reading and writing labelled still images."""

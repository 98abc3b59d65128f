"""The YOLOv5 networks, and their augmentation, losses and training loop."""

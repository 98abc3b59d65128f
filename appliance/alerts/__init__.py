"""Output for the endoscopist: markers, the status strip and tones."""

"""The daemon: the video, detector and service processes, and the optional recorder process."""

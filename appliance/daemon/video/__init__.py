"""The video process: the live frame loop, its devices, and the clients of the child processes."""

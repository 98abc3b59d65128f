"""The control protocol for serial ports and the local socket, and its client."""

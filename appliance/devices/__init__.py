"""Capture devices, monitors, speakers and pedals: discovery, and GStreamer sources and sinks."""

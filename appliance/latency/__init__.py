"""The latency rig, which measures an appliance's video, marker and tone delays from outside.

`runner` is the entry point. A run plays a `stimulus`, records what returns in a `capture`, finds
the markers by `overlay_analysis`, and derives the `results` from the `metrics` in `evaluation`.
"""

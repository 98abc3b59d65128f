"""The frame path that the daemon, replay and the benchmarks share: analysis, then processing."""

"""For developers: training, quantizing, evaluating and benchmarks."""

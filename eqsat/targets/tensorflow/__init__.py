"""The target whose device is XLA, and whose host is the graph between XLA calls."""

"""Speed, as ratios to peers in the same run. Start one with `python -m benchmarks.NAME`."""

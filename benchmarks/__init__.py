"""The benchmarks. Start one with `python -m benchmarks.NAME`; docs/benchmarks.md has the figures.

Speed is given as a ratio to a *peer*, which is another tool or script that is timed in the same run.
"""

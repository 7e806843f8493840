"""The machine that a job runs on. Its three parts do not depend on each other, so start with the one that you need.

- `gpu.py` finds the GPUs, checks their health and loads code on them. It calls the driver through `gpu_child.py`.
- `processes.py` starts child processes that cannot outlive the bot.
- `capacity.py` finds how many cores and how much memory may be used, also inside a container.
"""

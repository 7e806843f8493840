"""The machine that a job runs on. It has four parts, so start with the one that you need.

- `gpu.py` finds the GPUs, checks their health and loads code on them. It calls the driver through `gpu_child.py`, which
  `driver_process.py` starts.
- `processes.py` starts child processes that cannot outlive the bot.
- `capacity.py` finds how many cores and how much memory may be used, also inside a container.
- `allocation.py` runs processes on a cluster's node. It starts a launcher through `launcher_process.py`, and talks to
  `node_agent.py` at the other end in the messages of `node_link.py`.
"""

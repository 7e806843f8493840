"""The machine that a job runs on: its GPUs, its processes, its cores and its memory."""

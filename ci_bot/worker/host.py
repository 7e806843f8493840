"""What the machine that takes a job allows, beyond what the matrix and the policy say."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class RunnerLimits:
    #: No job may take longer here, whatever its `timeout_minutes`.
    max_minutes: float = math.inf
    #: Where the machine's own CUDA_HOME lacks a job's compiler, the toolkit that came with the bot may stand in.
    has_spare_toolkit: bool = False
    #: The user chose where the jobs' folders go, and may keep other things there.
    out_is_the_users: bool = False

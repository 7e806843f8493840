"""What the machine that takes a job allows, beyond what the matrix and the policy say."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class RunnerLimits:
    """What a job may do on this machine. The caller of `run_jobs` knows this, and the job itself does not."""

    #: No job may take longer here, whatever its `timeout_minutes`.
    max_minutes: float = math.inf
    #: If the machine's own CUDA_HOME lacks a job's compiler, the toolkit that came with the bot may be used instead.
    has_spare_toolkit: bool = False
    #: The user chose where the jobs' folders go, and may keep other files there. A job must not replace those.
    out_may_hold_user_files: bool = False
    #: A secret's value is in the variable that has this before the secret's name.
    secret_prefix: str = ""

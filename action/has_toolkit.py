"""Exits with 1 if this machine lacks the compiler that the job in CI_BOT_JOB asks for."""

import json
import os
import sys

entry = json.loads(os.environ["CI_BOT_JOB"])
# The imports are skipped for a job that compiles nothing, because a GPU waits while a test job starts.
if entry["compiles"]:
    from ci_bot.compile.build import check_compilers, names_its_toolkit
    from ci_bot.errors import EnvironmentFault, InputError
    from ci_bot.forges.github.assignments import read_assignment
    from ci_bot.forges.github.workflow import WorkflowStep

    try:
        job = read_assignment(WorkflowStep(os.environ)).job
    except EnvironmentFault:
        # The job's definition did not arrive. The job will report that, and needs no toolkit to do so.
        sys.exit(0)
    try:
        check_compilers([job])
    except EnvironmentFault:
        # If the matrix or the policy names a toolkit, no other may stand in for it, so none is installed.
        sys.exit(not names_its_toolkit(job))
    except InputError:
        # The compiler is there, but cannot build the job, perhaps for its architecture. The job will report that.
        pass

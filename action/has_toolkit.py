"""Exits with 1 if this machine lacks the compiler that the job in CI_BOT_JOB asks for."""

import json
import os
import sys

entry = json.loads(os.environ["CI_BOT_JOB"])
# A GPU waits while a test job starts, so that imports nothing.
if entry["compiles"]:
    from ci_bot.compile.build import check_compilers, names_its_toolkit
    from ci_bot.errors import EnvironmentFault, InputError
    from ci_bot.model import wire
    from ci_bot.model.job import JobAssignment

    job = wire.decode(JobAssignment, entry["job"], "CI_BOT_JOB").job
    try:
        check_compilers([job])
    except EnvironmentFault:
        # No other toolkit may stand in for one that the matrix or the policy names.
        sys.exit(not names_its_toolkit(job))
    except InputError:
        # Such as an architecture that the machine's toolkit lacks. The job will say so.
        pass

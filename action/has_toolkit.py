"""Exits with 1 if this machine lacks the compiler that the job in CI_BOT_JOB asks for."""

import json
import os
import sys

entry = json.loads(os.environ["CI_BOT_JOB"])
# A GPU waits while a test job starts, so that imports nothing.
if entry["compiles"]:
    from ci_bot.errors import EnvironmentFault, InputError
    from ci_bot.model import wire
    from ci_bot.model.job import Assignment
    from ci_bot.worker.compiling import preflight

    try:
        preflight([wire.decode(Assignment, entry["job"], "CI_BOT_JOB").job])
    except EnvironmentFault:
        sys.exit(1)
    except InputError:
        # Such as an architecture that the machine's toolkit lacks. The job will say so.
        pass

"""What decides a commit's statuses, the gate and the tiers' alike.

    history       what the bot has done to a commit, which it keeps in the links of its own statuses
    evidence      the job records of the runs that a history names
    verdict       the state of a status, from its history, its required jobs and the evidence
    reuse         whether each job of a new pipeline must run, and why
    reader        fetches histories and evidence from the forge
    statuses      writes a verdict to the forge

Only the last two do any I/O. `links` and `deleted_runs` hold details of the first two.
"""

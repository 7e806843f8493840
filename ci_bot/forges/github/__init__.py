"""GitHub as a forge.

    events, job           turn what a workflow gives into a call of a handler, or of the worker
    forge, hosted_forge   implement the two protocols of `ci_bot.forge`
    api                   sends their requests, with retries
    outputs               writes the job matrices that `plan` hands to the workflow
    abilities             refuses the jobs that the running workflow is too old for

The other files are details of these.
"""

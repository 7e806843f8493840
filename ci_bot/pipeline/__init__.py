"""A pipeline, which is the set of jobs that one command or one event starts. Its files come in the order of its life:

    facts       reads all that the plan depends on
    plan        decides which jobs start, and what the statuses will record
    cancel      stops the pull request's earlier pipelines
    start       writes the pending statuses, and packs what the `report` job will need
    report      gathers what the comment shows

`plan` is pure, and so is `selection`, which applies a command's filters to the jobs.
"""

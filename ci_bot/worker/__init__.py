"""Runs jobs on this machine, from their inputs to their results. docs/jobs.md describes what a user sees of it.

Start with `steps/__init__.py`, which lists the steps of a job, and then `run.py`, which takes jobs through them.
`running_job.py` has the state that the steps share, and `ending.py` ends a job. Each of the other modules serves
several steps or the caller.

A "script" is the text that the matrix gives for a target's `setup`, `command` or `test`.
"""

"""`reconcile`: finishes what a lost `plan` or `report` left undone, and stops pipelines that nobody wants.

It walks runs, and of pull requests only those that have a new base. A run that succeeded has written its status and
its answer, so it is passed over.
"""

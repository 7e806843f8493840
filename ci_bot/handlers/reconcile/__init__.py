"""`reconcile` runs on a schedule. It finishes what lost runs left undone, and stops pipelines that nobody wants.

    walk      finds the runs that need a look, and hands each to one of the next two
    ended     deals with a run that ended without success
    running   deals with a run that is under way
    locate    finds the commit that a run worked on

A run that succeeded has written its statuses and its answer, so it is passed over.
"""

"""Turns what is known about a commit into Markdown. Nothing here does any I/O.

report     the `CommitReport`, which holds all that a comment can show
comment    renders a report, from the parts in grid, failures, marks, kernels and bill
replies    renders the short answers, such as a refusal
text       makes anyone's text safe to show
marker     the hidden first line of a comment
"""

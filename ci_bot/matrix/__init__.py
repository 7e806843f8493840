"""Turns the matrix, `arch_matrix.yaml`, into jobs. Nothing here does I/O.

Read the first four modules in this order:
- `schema` reads the file into a `Matrix` of targets.
- `definitions` expands each target into a `JobDefinition` for each architecture and each value of each axis.
- `jobs` chooses a runner for each definition, which makes it a `Job`.
- `fingerprint` hashes all that a job's result depends on, including the files that `inputs` selects.

`patterns` refuses file patterns that are probably mistakes, with the help of `near_miss`, and `warnings` points out
doubtful settings. `units` lists the cubins that a target's sources give.
"""

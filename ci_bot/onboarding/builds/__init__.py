"""Turns a project's own build into a target of the matrix. Start with `choice`.

- `wheel`, `cmake` and `make` each describe one kind of build as a `ProjectBuild` (`project_build`).
- `cmake_reach` tells which sources a CMake project compiles, and `cmake_products` which files come of them.
- `screening` tries the sources of many makefiles.
- `steering` spells a job's architectures for a build's own variable, and `fixed_toolkit` deals with fixed paths.
- `libraries`, `system_packages` and `python_packages` find what a hosted runner lacks.
"""

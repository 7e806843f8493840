"""A CI bot for repositories that build CUDA code.

Every command enters at `cli/main.py`, so start reading there. docs/architecture.md says what each package does.
"""

# The version is part of every fingerprint. Raise it whenever a job could give another result on the same inputs.
__version__ = "0.2.0"
#: The first release. Where later versions store or hash things differently, its data is still read by its own rules.
FIRST_VERSION = "0.1.0"

"""A CI bot for repositories that build CUDA code."""

# Part of every fingerprint: raise it whenever a job could give another result on the same inputs.
__version__ = "0.2.0"
#: What the first release stored is still read by its rules, where later ones differ.
FIRST_VERSION = "0.1.0"

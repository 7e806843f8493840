"""CUDA binaries, read from their bytes with no toolkit. `scan` is the way in; each format has a module."""

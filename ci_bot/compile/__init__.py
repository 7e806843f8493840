"""Compiles a target's `sources` with nvcc or NVRTC. `build` is the way in."""

"""nvcc, NVRTC, the compile cache and the GPU. Import from the modules."""

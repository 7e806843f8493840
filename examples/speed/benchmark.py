"""Runs the layer. It measures nothing itself, because the bot times each kernel that it launches."""

import ctypes
import sys

layer = ctypes.CDLL(sys.argv[1])
for rows in (1024, 4096):
    if error := layer.run_layer(rows, 200):
        sys.exit(f"CUDA gave the error {error}.")

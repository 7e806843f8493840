"""Frozen data that every layer shares. Import from the modules: `arch`, `archlist`, `image` and `result` load fast."""

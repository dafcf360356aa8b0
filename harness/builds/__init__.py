"""Builds entries' extensions with our own build steps and cache, behind torch's `load_inline` and `load`."""

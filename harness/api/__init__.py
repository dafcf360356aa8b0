"""The Python API. docs/python.md is its manual."""

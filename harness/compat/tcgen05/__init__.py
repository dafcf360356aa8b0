"""Blackwell's tensor cores in software, for Hopper: the PTX rewriting here, and its CUDA in `runtime/`."""

from pathlib import Path

RUNTIME = Path(__file__).with_name("runtime")

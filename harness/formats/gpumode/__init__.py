"""Problem folders and competition files in GPU MODE's format. docs/gpu-mode.md lists what is read of them."""

from harness.formats.gpumode.format import GpuModeFormat, problem_task, read_problem_set

__all__ = ["GpuModeFormat", "problem_task", "read_problem_set"]

"""KernelBench's problem files, folders of them, and run folders. docs/kernelbench.md is the manual."""

from harness.formats.kernelbench.format import KernelBenchFormat, place_of, problem_files, read_problems

__all__ = ["KernelBenchFormat", "place_of", "problem_files", "read_problems"]

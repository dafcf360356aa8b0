"""Problems and solutions of SOL-ExecBench and flashinfer-trace. docs/sol-execbench.md is the manual."""

from harness.formats.sol_execbench.format import DefinitionFormat, problem_of

__all__ = ["DefinitionFormat", "problem_of"]

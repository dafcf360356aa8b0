"""Holds our inputs and verdicts against those of SOL-ExecBench or flashinfer-bench, problem by problem."""

"""The `reference` module of a SOL-ExecBench or flashinfer-trace problem.

This file is laid beside the problem's own code and JSON. Nothing in the harness imports it.
"""

import importlib
import json
from pathlib import Path

from harness.formats.sol_execbench.problem import Problem

PROBLEM = Problem(
    json.loads(Path(__file__).with_name("problem.json").read_bytes()), importlib.import_module("problem")
)
generate_input = PROBLEM.generate_input
ref_kernel = PROBLEM.ref_kernel
check_implementation = PROBLEM.check_implementation

"""`torch.use_deterministic_algorithms` works as torch's own does, without the import of its compiler."""

import subprocess
import sys

import pytest

from tests.support import ROOT, assert_verdict, entry

SWITCHES = """
import sys
import torch
from harness.compat.determinism import set_determinism_without_compiler

set_determinism_without_compiler()
torch.use_deterministic_algorithms(not {mode})
torch.use_deterministic_algorithms({mode}, warn_only=True)
assert torch.are_deterministic_algorithms_enabled() == {mode}
assert torch.is_deterministic_algorithms_warn_only_enabled()
assert "torch._dynamo" not in sys.modules

from torch._inductor import config
assert getattr(config, "deterministic", {mode}) == {mode}
torch.use_deterministic_algorithms(not {mode})
assert getattr(config, "deterministic", not {mode}) != {mode}
assert torch.are_deterministic_algorithms_enabled() != {mode}
"""


@pytest.mark.parametrize("mode", [True, False])
def test_a_compiler_that_is_imported_later_gets_the_mode(mode):
    done = subprocess.run([sys.executable, "-c", SWITCHES.format(mode=mode)], cwd=ROOT, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()


def test_an_entry_may_switch_it_on_and_in_compiled_code(cpu):
    top = """
    torch.use_deterministic_algorithms(True)
    assert "torch._dynamo" not in sys.modules

    @torch.compile(backend="eager")
    def switch_off(x):
        torch.use_deterministic_algorithms(False)
        return x + 1

    switch_off(torch.ones(1))
    assert not torch.are_deterministic_algorithms_enabled()
    """
    assert_verdict(cpu.run(entry("return ref_kernel(data)", top), mode="test"), "passed")

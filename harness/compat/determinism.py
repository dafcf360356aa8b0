"""Sparing a run the seconds for which `torch.use_deterministic_algorithms` imports torch's compiler.

It does that only to set one flag of Inductor's, and most of GPU MODE's references call it.
"""

import functools
import os
import sys

import torch

_INDUCTOR_CONFIG = "torch._inductor.config"
# Inductor takes that flag from here, if it is imported later.
_INDUCTOR_VARIABLE = "TORCHINDUCTOR_DETERMINISTIC"
_original = torch.use_deterministic_algorithms


@functools.wraps(_original)
def _use_deterministic_algorithms(mode: bool, *, warn_only: bool = False) -> None:
    if _INDUCTOR_CONFIG in sys.modules:
        os.environ.pop(_INDUCTOR_VARIABLE, None)
        _original(mode, warn_only=warn_only)
        return
    torch._C._set_deterministic_algorithms(mode, warn_only=warn_only)
    os.environ[_INDUCTOR_VARIABLE] = "1" if mode else "0"


def set_determinism_without_compiler() -> None:
    """Replace torch's function, for the rest of this process, by one that imports nothing."""
    torch.use_deterministic_algorithms = _use_deterministic_algorithms

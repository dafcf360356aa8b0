"""The `utils` module that entries import. It is for their own checks: the judge never uses it."""

from collections.abc import Callable
from typing import Any

import torch


def make_match_reference(
    reference: Callable[[Any], Any], rtol: float = 1e-5, atol: float = 1e-8
) -> Callable[[Any, Any], tuple[bool, str]]:
    """A `check_implementation(data, output)` that answers `(ok, message)`."""

    def check_implementation(data: Any, output: Any) -> tuple[bool, str]:
        try:
            torch.testing.assert_close(output, reference(data), rtol=rtol, atol=atol)
        except (AssertionError, TypeError, ValueError) as difference:
            return False, str(difference)
        return True, ""

    return check_implementation

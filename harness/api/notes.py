"""What a command would print as a note becomes a Python warning."""

import warnings

from harness.model.events import Step


def warn(event: Step | str) -> None:
    if isinstance(event, str):
        warnings.warn(f"kernelrank: {event}", stacklevel=2)

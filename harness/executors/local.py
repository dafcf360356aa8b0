"""A seat for each GPU of this machine."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path

from harness.device import nvml
from harness.errors import UsageError
from harness.executors.executor import Places
from harness.executors.process import HostedJudge
from harness.formats.competition import Competition


def local_gpus(competition: Competition, hidden: Sequence[Path]) -> Places:
    """Each judge sees its own GPU alone, so that a task that says "cuda" means that one."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = map(str, range(nvml.gpu_count())) if visible is None else visible.replace(" ", "").split(",")
    places = {
        f"GPU {name}": functools.partial(
            HostedJudge, competition, "cuda", hidden, {"CUDA_VISIBLE_DEVICES": name}
        )
        for name in filter(None, names)
    }
    if not places:
        raise UsageError("--device cuda:all: there is no GPU here; use --device cpu")
    return lambda: places

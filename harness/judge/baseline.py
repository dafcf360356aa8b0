"""The time of a task's reference, which is measured once and kept in the cache."""

import json
import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from harness.builds.cache import baselines_folder
from harness.common.files import replace
from harness.device.base import Device
from harness.formats.fingerprint import digest
from harness.judge.record import versions_on
from harness.model.job import Options
from harness.model.run import CHECK
from harness.model.task import Task

# How far apart two runs of the same code can be: on a GPU's own clock, and where the host's work counts.
_LEAST_NOISE = 0.02
_LEAST_HOST_NOISE = 0.35


class Baseline(NamedTuple):
    """The time of a reference, or why it has none."""

    time_us: float | None
    problem: str
    control_us: float
    times_us: Sequence[float] = ()
    noise: float = 0.0
    peak_memory_bytes: int | None = None
    disturbed: str = ""


def baseline_file(task: Task, fingerprint: str, device: Device, options: Options) -> Path:
    """The file of a reference's time. Its name covers all that the time depends on."""
    setting = [
        fingerprint,
        device.model,
        device.unit,
        versions_on(device),
        device.traits.method,
        CHECK,
        options.shape,
        bool(task.cast_files),  # which a task has until its inputs are cast
        task.baselines[options.baseline],
    ]
    return baselines_folder() / digest(setting)


def read_baseline(file: Path) -> Baseline | None:
    with suppress(OSError, ValueError, TypeError):
        return Baseline(*json.loads(file.read_bytes()))
    return None


def keep_baseline(file: Path, baseline: Baseline) -> None:
    with suppress(OSError):
        replace(file, json.dumps(baseline).encode())


def ratio_noise(widths: Sequence[float], on_host: bool) -> float:
    """The share by which a ratio of two scores may be off by chance, given one's intervals as shares."""
    return max(_LEAST_HOST_NOISE if on_host else _LEAST_NOISE, math.hypot(*widths) / (len(widths) or 1))

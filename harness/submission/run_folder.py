"""A KernelBench run folder: a model's samples, each in a file that is named for its problem."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.common.errors import UsageError
from harness.common.text import some
from harness.formats.kernelbench import place_of
from harness.model.task import Task

_SAMPLE = re.compile(r"level_(\d+)_problem_(\d+)_sample_(\d+)_kernel\.py")
_EXAMPLE = "level_1_problem_19_sample_0_kernel.py"
MOST_SAMPLES = 10_000

# For each task, by name, the file of each sample in turn; None where one is missing.
SampleFiles = Mapping[str, Sequence[Path | None]]


def read_run_folder(folder: Path, tasks: Sequence[Task]) -> tuple[SampleFiles, list[Path]]:
    """Find the samples for each of these problems whose level has any, and the files that are for others."""
    try:
        names = [found for name in sorted(os.listdir(folder)) if (found := _SAMPLE.fullmatch(name))]
    except OSError as error:
        raise UsageError(f"cannot read the entries in {folder}: {error.strerror}") from None
    if not names:
        raise UsageError(f"{folder} holds no entry; they are named like {_EXAMPLE}")
    files = {(int(name[1]), int(name[2]), int(name[3])): folder / name[0] for name in names}
    levels = {level for level, _, _ in files}
    places = {task.name: _place(task, levels) for task in tasks}
    wanted = {key: file for key, file in files.items() if key[:2] in places.values()}
    if not wanted:
        raise UsageError(f"none of the entries in {folder}, such as {names[0][0]}, is for these problems")
    if (count := 1 + max(sample for _, _, sample in wanted)) > MOST_SAMPLES:
        raise UsageError(
            f"{folder} has a sample numbered {count - 1}; the limit is {MOST_SAMPLES:,} a problem"
        )
    if twins := [name for name, place in places.items() if [*places.values()].count(place) > 1]:
        raise UsageError(
            f"these problems share a number, so their entries cannot be told apart: {some(twins)}"
        )
    samples = {
        name: [wanted.get((*place, sample)) for sample in range(count)]
        for name, place in places.items()
        if place[0] in levels
    }
    return samples, [file for key, file in files.items() if key not in wanted]


def _place(task: Task, levels: set[int]) -> tuple[int, int]:
    level, number = place_of(task)
    if level is None and len(levels) > 1:
        fix = "name it level1, level2 or the like"
        raise UsageError(
            f"the entries are for several levels, and {task.root} does not say which it is; {fix}"
        )
    return min(levels) if level is None else level, number

"""A KernelBench run folder: a model's samples, each in a file that is named for its problem."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from harness.common.errors import UsageError
from harness.common.text import some
from harness.formats.kernelbench.format import place_of
from harness.model.task import Task

_SAMPLE = re.compile(r"level_(\d+)_problem_(\d+)_sample_(\d+)_kernel\.py")
_EXAMPLE = "level_1_problem_19_sample_0_kernel.py"
MOST_SAMPLES = 10_000

# For each task, by name, the file of each sample in turn; None where one is missing.
SampleFiles = Mapping[str, Sequence[Path | None]]


class _SampleId(NamedTuple):
    """The numbers in the name of a sample's file."""

    level: int
    problem: int
    sample: int


def read_run_folder(folder: Path, tasks: Sequence[Task]) -> tuple[SampleFiles, list[Path]]:
    """Find the samples for each of these problems whose level has any, and the files that are for others."""
    files = _sample_files(folder)
    levels = {key.level for key in files}
    places = {task.name: _level_and_number(task, levels) for task in tasks}
    tasks_at = Counter(places.values())
    wanted = {key: file for key, file in files.items() if (key.level, key.problem) in tasks_at}
    if not wanted:
        example = next(iter(files.values())).name
        raise UsageError(f"none of the entries in {folder}, such as {example}, is for these problems")
    last = max(key.sample for key in wanted)
    if last >= MOST_SAMPLES:
        raise UsageError(f"{folder} has a sample numbered {last}; the limit is {MOST_SAMPLES:,} a problem")
    ambiguous = [name for name, place in places.items() if tasks_at[place] > 1]
    if ambiguous:
        raise UsageError(
            f"these problems share a number, so their entries cannot be told apart: {some(ambiguous)}"
        )
    samples = {
        name: [wanted.get(_SampleId(level, number, sample)) for sample in range(last + 1)]
        for name, (level, number) in places.items()
        if level in levels
    }
    return samples, [file for key, file in files.items() if key not in wanted]


def _sample_files(folder: Path) -> dict[_SampleId, Path]:
    try:
        names = sorted(os.listdir(folder))
    except OSError as error:
        raise UsageError(f"cannot read the entries in {folder}: {error.strerror}") from None
    files = {}
    for name in names:
        found = _SAMPLE.fullmatch(name)
        if found:
            files[_SampleId(*map(int, found.groups()))] = folder / name
    if not files:
        raise UsageError(f"{folder} holds no entry; they are named like {_EXAMPLE}")
    return files


def _level_and_number(task: Task, levels: set[int]) -> tuple[int, int]:
    """A problem's level and number. If its folder names no level, it is of the one that the samples have."""
    level, number = place_of(task)
    if level is not None:
        return level, number
    if len(levels) > 1:
        fix = "name it level1, level2 or the like"
        raise UsageError(
            f"the entries are for several levels, and {task.root} does not say which it is; {fix}"
        )
    return min(levels), number

"""Reading a competition file, which lists problems with their folders and deadlines."""

import dataclasses
from pathlib import Path

from harness.common.errors import UsageError
from harness.common.text import printable
from harness.formats.gpumode.defaults import PROBLEM_FILE
from harness.formats.gpumode.models import CompetitionFile
from harness.formats.gpumode.problem_file import read_problem
from harness.formats.schema import validate
from harness.formats.yamlfile import YamlFile
from harness.model.task import ProblemFormat, Task


def read_problems(path: Path, problem_format: ProblemFormat) -> tuple[list[Task], dict[str, str]]:
    """Return the problems that can be judged, and the reason for each of the others by its name."""
    file = YamlFile(path)
    given = validate(CompetitionFile, file.load(allow_repeated_keys=True), file)
    tasks: dict[str, Task] = {}
    refused: dict[str, str] = {}
    for index, listed in enumerate(given.problems):
        name = printable(listed.name)
        is_taken = name in tasks or name in refused
        can_name_folder = "/" not in name and name.strip(". ") != ""
        if is_taken or not can_name_folder:
            problem = f"the name {name!r} is taken, or cannot name a folder; choose another"
            raise file.error(f"problems[{index}]", problem)
        try:
            task = read_problem(path.parent / listed.directory / PROBLEM_FILE, name, problem_format)
        except UsageError as error:
            refused[name] = str(error)
        else:
            tasks[name] = dataclasses.replace(task, deadline=listed.deadline or given.deadline)
    return list(tasks.values()), refused

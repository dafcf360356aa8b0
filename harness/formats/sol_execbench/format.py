"""How problems of SOL-ExecBench and flashinfer-trace are found, staged and fingerprinted."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from harness.formats.fingerprint import canonical, statements_of
from harness.formats.sol_execbench.file_names import CODE_FILE, PROBLEM_FILE
from harness.model.task import Task


class DefinitionFormat:
    """The `ProblemFormat` of SOL-ExecBench's folders, and of flashinfer-trace's `definitions/NAME.json`."""

    generator_module = "reference"
    seed_bits = 63
    entry_loader = "file::function"
    interface = (
        "Define a function `run`, which takes the values of `data['inputs']` in their order, and returns "
        "what the reference's `run` does."
    )

    def load(self, path: Path) -> Task | None:
        names_the_file = path.suffix == ".json" and not path.is_dir()
        file = path if names_the_file else path / "definition.json"
        if not os.path.isfile(file):
            return None
        # Imported late, so that a process which reads no such problem does not wait for its models.
        from harness.formats.sol_execbench.definition import read_problem

        definitions = next((folder for folder in file.parents if folder.name == "definitions"), None)
        workloads_beside = file.with_name("workload.jsonl")
        if definitions is None or workloads_beside.exists():
            return read_problem(self, file, workloads_beside, file.parent, is_flashinfer=False)
        root = definitions.parent
        workloads = root / "workloads" / file.relative_to(definitions).with_suffix(".jsonl")
        return read_problem(self, file, workloads, root, is_flashinfer=True)

    def staged_files(self, task: Task) -> Mapping[str, bytes]:
        return task.files

    def fingerprinted_code(self, task: Task) -> object:
        problem = problem_of(task)
        deciding = {key: value for key, value in problem["definition"].items() if key != "description"}
        code = canonical(statements_of(CODE_FILE, task.files[CODE_FILE]))
        argument_order = [*deciding["inputs"], *deciding["outputs"]]  # a fingerprint sorts keys
        return [
            code,
            deciding,
            argument_order,
            problem["workloads"],
            problem["blob_checksums"],
            problem["is_flashinfer"],
            problem["rules"],
        ]

    def shown_code(self, task: Task) -> str:
        return task.files[CODE_FILE].decode()


def problem_of(task: Task) -> dict[str, Any]:
    """The `definition` of a task in this format, its `workloads` by shape, and whether it `is_flashinfer`."""
    return dict(json.loads(task.files[PROBLEM_FILE]))

"""A problem as plain JSON, which either side can be given."""

import json
import random
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]


@dataclass(frozen=True)
class Problem:
    """A definition, and some or all of its workloads."""

    definition: Json
    workloads: list[Json]
    is_flashinfer: bool

    @property
    def name(self) -> str:
        return str(self.definition["name"])

    def write(self, folder: Path) -> Path:
        """Lay the problem out as its own project does, and return the path that names it as a task."""
        if self.is_flashinfer:
            definition = folder / "definitions" / "problem.json"
            workloads = folder / "workloads" / "problem.jsonl"
            lines = [{"workload": workload} for workload in self.workloads]
        else:
            definition = folder / "definition.json"
            workloads = folder / "workload.jsonl"
            lines = self.workloads
        for file in (definition, workloads):
            file.parent.mkdir(parents=True, exist_ok=True)
        definition.write_text(json.dumps(self.definition))
        workloads.write_text("\n".join(map(json.dumps, lines)))
        return definition


def read_problem(path: Path, most_workloads: int | None, draw: random.Random) -> Problem:
    is_flashinfer = not path.is_dir()
    if is_flashinfer:
        definitions = next(folder for folder in path.parents if folder.name == "definitions")
        definition = path
        workloads = definitions.with_name("workloads") / path.relative_to(definitions).with_suffix(".jsonl")
    else:
        definition = path / "definition.json"
        workloads = path / "workload.jsonl"
    lines = [json.loads(line) for line in workloads.read_text().splitlines() if line.strip()]
    if most_workloads:
        lines = draw.sample(lines, min(most_workloads, len(lines)))
    chosen = [line.get("workload", line) for line in lines]
    return Problem(json.loads(definition.read_bytes()), chosen, is_flashinfer)

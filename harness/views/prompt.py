"""A task as text for a prompt."""

from collections.abc import Sequence
from typing import Any

from harness.model.task import Task, shape_label
from harness.views.tasks import facts_of


def prompt_for(task: Task, tensors: Sequence[dict[str, Any]], device: str, device_kind: str) -> str:
    """All that is needed to write an entry, in Markdown. `tensors` are those of the task's first shape."""
    shapes, may_change = task.shapes[device_kind], ", ".join(task.may_change)
    rules = [
        *facts_of(task),
        "Every call gets fresh values, and is checked",
        f"Of the inputs, it may write only to {may_change}" if may_change else "It may write to no input",
    ]
    sections = {
        f"# {task.name}": task.description.strip(),
        "## What to write": f"One Python file, to run as fast as it can on {device}. {task.format.interface}",
        "## Rules": _listed(rules),
        f"## Inputs and result at {shape_label(shapes.first)}": _listed([*map(_described, tensors)]),
        "## Shapes that are timed": _listed([*map(shape_label, shapes.benchmarks)]),
        **(
            {"## Shapes that are only checked": _listed([*map(shape_label, shapes.tests)])}
            if shapes.tests
            else {}
        ),
        "## Reference": f"```python\n{task.format.shown_code(task).strip()}\n```",
    }
    return "\n\n".join(filter(None, (part for section in sections.items() for part in section))) + "\n"


def _listed(lines: Sequence[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _described(item: dict[str, Any]) -> str:
    name = f"`{item['path']}`" + (f" ({item['name']})" if item["name"] else "")
    if "dtype" not in item:
        return f"{name}: {item['value']!r}"
    return f"{name}: {item['dtype']}, shape {item['shape']}, strides {item['strides']}, on {item['device']}"

"""A task as text for a prompt."""

from collections.abc import Sequence
from typing import Any

from harness.model.task import Task, shape_label
from harness.views.tasks import contract_of


def prompt_for(task: Task, tensors: Sequence[dict[str, Any]], device: str, device_kind: str) -> str:
    """All that is needed to write an entry, in Markdown. `tensors` are those of the task's first shape."""
    shapes = task.shapes[device_kind]
    paragraphs = [
        f"# {task.name}",
        task.description.strip(),
        "## What to write",
        f"One Python file, to run as fast as it can on {device}. {task.format.interface}",
        "## Rules",
        _listed(contract_of(task)),
        f"## Inputs and result at {shape_label(shapes.first)}",
        _listed([_described(tensor) for tensor in tensors]),
        "## Shapes that are timed",
        _listed([shape_label(shape) for shape in shapes.benchmarks]),
    ]
    if shapes.tests:
        paragraphs.append("## Shapes that are only checked")
        paragraphs.append(_listed([shape_label(shape) for shape in shapes.tests]))
    paragraphs.append("## Reference")
    paragraphs.append(f"```python\n{task.format.shown_code(task).strip()}\n```")
    return "\n\n".join(paragraph for paragraph in paragraphs if paragraph) + "\n"


def _listed(lines: Sequence[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _described(item: dict[str, Any]) -> str:
    name = f"`{item['path']}`" + (f" ({item['name']})" if item["name"] else "")
    if "dtype" not in item:
        return f"{name}: {item['value']!r}"
    return f"{name}: {item['dtype']}, shape {item['shape']}, strides {item['strides']}, on {item['device']}"

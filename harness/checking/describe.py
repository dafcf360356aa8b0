"""What a task's inputs and outputs look like, from one real case."""

from collections.abc import Iterator
from typing import Any

from harness.checking.cases import Cases
from harness.device.base import Device
from harness.locks import Progress, device_lock
from harness.model.task import Shape, Task
from harness.transport.layout import forms_of
from harness.transport.tree import leaves, matches


def describe_tensors(
    device: Device, task: Task, shape: Shape, progress: Progress
) -> Iterator[dict[str, Any]]:
    """Describe each tensor and plain value of one real case, with `path` as Python would write it."""
    with device_lock(device.unit, progress):
        cases = Cases(task, device, 0)
        case = cases.make(shape, "sample")
        parts = {"data": forms_of(case.data)}
        if cases.has_reference:
            parts["result"] = forms_of(cases.answer(shape, case.data))
    names = {f"data[{index}]": name for index, name in enumerate(task.input_names)}
    for top, (skeleton, forms) in parts.items():
        for path, (kind, content) in leaves(skeleton, top):
            item = {"path": path, "name": names.get(f"{path.partition(']')[0]}]", "")}
            if kind == "tensor":
                form = {key: getattr(forms[content], key) for key in ("dtype", "shape", "strides", "device")}
                yield item | form | {"writable": matches(path, task.writable)}
            else:
                yield item | {"value": content}

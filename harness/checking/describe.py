"""What a task's inputs and outputs look like, from one real case."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor

from harness.checking.cases import Cases
from harness.checking.task_functions import TaskFunctions
from harness.common.locks import Progress, device_lock
from harness.device.base import Device
from harness.model.task import Shape, Task
from harness.transport.forms import Form
from harness.transport.paths import matches, walk


def describe_tensors(
    device: Device, task: Task, shape: Shape, progress: Progress
) -> Iterator[dict[str, Any]]:
    """Describe each tensor and plain value of one real case, with `path` as Python would write it."""
    with device_lock(device.unit, progress):
        cases = Cases(TaskFunctions(task, device), 0)
        case = cases.make(shape, "sample")
        parts = {"data": case.inputs.data}
        if cases.functions.has_reference:
            parts["result"] = (case.expected or cases.answer(case)).result
    names = {f"data[{index}]": name for index, name in enumerate(task.input_names)}
    for top, value in parts.items():
        for path, leaf in walk(value, top):
            item = {"path": path, "name": names.get(f"{path.partition(']')[0]}]", "")}
            if isinstance(leaf, Tensor):
                dtype, sizes, strides, kind = Form.of(leaf).to_json()
                form = {"dtype": dtype, "shape": [*sizes], "strides": [*strides], "device": kind}
                yield item | form | {"writable": matches(path, task.may_change)}
            else:
                yield item | {"value": _plain(leaf)}


def _plain(value: Any) -> Any:
    for kind in (bool, int, float, str):
        if isinstance(value, kind):
            return kind(value)
    return None if value is None else str(value).removeprefix("torch.")[:80]

"""What a task's inputs and outputs look like, from one real case."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from harness.competition.task import Shape, Task
from harness.device.base import Device
from harness.judge.cases import Cases
from harness.judge.locks import Progress, device_lock
from harness.transport.layout import Layout
from harness.transport.tree import leaves, matches


def describe_tensors(
    task: Task, device: Device, shape: Shape, progress: Progress
) -> Iterator[dict[str, Any]]:
    """An item for each tensor and each plain value, with `path` as Python would write it."""
    with device_lock(device.unit, progress):
        case = Cases(task, device.torch_device, 0).make(shape, "sample")
    layout = Layout.of(case.data, case.expected)
    names = {f"data[{index}]": name for index, name in enumerate(task.input_names)}
    for top, skeleton, places in (
        ("data", layout.data, layout.inputs),
        ("result", layout.result, layout.outputs),
    ):
        for path, (kind, content) in leaves(skeleton, top):
            item = {"path": path, "name": names.get(f"{path.partition(']')[0]}]", "")}
            if kind == "value":
                yield item | {"value": content}
            else:
                place = asdict(places[content])
                form = {key: place[key] for key in ("dtype", "shape", "strides", "device")}
                yield item | form | {"writable": matches(path, task.writable)}

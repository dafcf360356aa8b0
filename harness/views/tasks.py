"""Tasks in the terminal."""

from collections.abc import Sequence
from typing import Any

from rich.console import Console

from harness.common import clock
from harness.model.task import Shape, Task, Tolerance, shape_label
from harness.views.terminal import make_table, plain, print_indented, print_section


def show_tasks(console: Console, tasks: Sequence[Task], default: Task) -> None:
    table = make_table("Task", "Description", ">Tests", ">Benchmarks")
    for task in tasks:
        shapes = task.shapes["cuda"]
        summary = task.description.strip().partition("\n")[0]
        name = plain(task.name, "bold") + (" (default)" if task is default else "")
        table.add_row(name, plain(summary), str(len(shapes.tests)), str(len(shapes.benchmarks)))
    console.print(table)
    console.print(plain(f"`kernelrank tasks {default.name}` shows one with its tensors.", "dim"))


def show_task(
    console: Console, task: Task, shape: Shape, tensors: Sequence[dict[str, Any]], device_kind: str
) -> None:
    console.print(plain(task.name, "bold"))
    lines = [*task.description.strip().splitlines(), *facts_of(task)]
    if task.deadline:
        lines.append(f"Deadline: {clock.label(task.deadline)}")
    print_indented(console, [*map(plain, lines)])

    table = make_table("", "Name", "Type", "Shape", "Strides", "")
    for item in tensors:
        cells = [item["path"], item["name"], *_tensor_cells(item, device_kind)]
        table.add_row(*map(plain, cells))
    if tensors:
        print_section(console, f"Tensors at {shape_label(shape)}; strides count elements", table)

    on_gpu = task.shapes["cuda"]
    on_cpu = task.shapes["cpu"]
    sections = {"Tests": on_gpu.tests, "Benchmarks": on_gpu.benchmarks}
    if device_kind == "cpu" and on_cpu != on_gpu:
        sections |= {"Tests on the CPU": on_cpu.tests, "Benchmarks on the CPU": on_cpu.benchmarks}
    for title, shapes in sections.items():
        if shapes:
            print_section(console, title, plain("\n".join(map(shape_label, shapes))))


def _tensor_cells(item: dict[str, Any], device_kind: str) -> list[str]:
    """The type, shape, strides and remarks of a tensor. Any other input has only its value."""
    if "dtype" not in item:
        return [repr(item.get("value")), "", "", ""]
    remarks = []
    if item["writable"]:
        remarks.append("writable")
    if item["device"] != device_kind:
        remarks.append("on the CPU")
    return [item["dtype"], _sizes(item["shape"]), _sizes(item["strides"]), ", ".join(remarks)]


def contract_of(task: Task) -> list[str]:
    """All that an entry is held to."""
    may_change = ", ".join(task.may_change)
    return [
        *facts_of(task),
        "Every call gets fresh values, and is checked",
        f"Of the inputs, it may write only to {may_change}" if may_change else "It may write to no input",
    ]


def facts_of(task: Task) -> list[str]:
    """The lines that say how a task checks results, and what it promises of its sizes."""
    if task.strong_check:
        lines = [
            f"Its error from the exact answer may be {task.tolerance.rtol:g} of the answer's size, "
            "or near the reference's own. A lower precision than the problem's is wrong",
            "It is also checked on signed, negative, larger and smaller values, and on values with outliers",
        ]
    elif task.check:
        lines = [f"Checked by its own {task.check}"]
    else:
        lines = [f"Tolerance: {_terms(task.tolerance)}"]
    if task.full_range and not task.strict:
        lines.append("Entries that are wrong on the full range of values rank last")
    lines += [f"Tolerance of {path}: {_terms(own)}" for path, own in task.tolerance_for.items()]
    if task.updates:
        lines.append(f"To be updated in place: {', '.join(task.updates)}")
    if task.accepts_wider_dtype:
        lines.append("A wider float than expected is accepted, and marked")
    if task.hidden_tests:
        lines.append("Ranked entries are also checked at hidden shapes")
    if task.multiple_of:
        steps = ", ".join(f"{key} {step:g}" for key, step in task.multiple_of.items())
        lines.append(f"Multiples of: {steps}")
    return lines


def _sizes(sizes: Sequence[int]) -> str:
    return ",".join(map(str, sizes)) or "scalar"


def _terms(tolerance: Tolerance) -> str:
    return ", ".join(f"{key}={value:g}" for key, value in vars(tolerance).items() if value) or "none"

"""Profiles and the sanitizer's findings in the terminal."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from harness.common.text import plural
from harness.model.device_kind import kind_named
from harness.model.submission import Submission
from harness.model.task import Shape, shape_label
from harness.model.verdict import Failure
from harness.tools.profiling.profile import Counters
from harness.tools.profiling.sanitize import Sanitized
from harness.tools.profiling.trace import CALLS, MOST_NCU_KERNELS, ShapeProfile
from harness.views.terminal import figure, headline, make_table, plain, print_indented, print_section

# --json has names whole.
_LONGEST_NAME = 60
_NOISE = re.compile(r"^void |\(anonymous namespace\)::|\bat::native::|\(.*")


def show_failure(console: Console, submission: Submission, model: str, failure: Failure) -> None:
    console.print(headline(failure.verdict, submission.name, f"on {model}"))
    print_indented(console, [*map(plain, failure.reason.splitlines())])


def show_kernels(
    console: Console,
    submission: Submission,
    model: str,
    kind: str,
    profiles: Sequence[ShapeProfile],
    file: Path | None,
) -> None:
    _heading(console, submission, model)
    on_gpu = kind_named(kind).is_gpu
    for profile in profiles:
        total_us = sum(kernel.time_us for kernel in profile.kernels)
        launch = (">Grid", ">Block", ">Regs", ">Shared B") if on_gpu else ()
        table = make_table("Kernel" if on_gpu else "Operator", ">Time µs", ">Share", ">Count", *launch)
        for kernel in profile.kernels:
            cells = [figure(kernel.time_us), f"{kernel.time_us / (total_us or 1):.0%}", str(kernel.launches)]
            if on_gpu and kernel.grid:
                cells += [_dimensions(kernel.grid), _dimensions(kernel.block)]
                cells += [str(kernel.registers), str(kernel.shared_bytes)]
            table.add_row(_name(kernel.name), *cells)
        title = f"{shape_label(profile.shape)}: {figure(total_us)} µs"
        print_section(console, title, table if profile.kernels else plain("It ran nothing here."))
    _footer(console, f"Medians of {CALLS} calls, whose results were not checked.", file, "ui.perfetto.dev")


def show_counters(
    console: Console,
    submission: Submission,
    model: str,
    shape: Shape,
    counters: Sequence[Counters],
    file: Path | None,
) -> None:
    _heading(console, submission, model)
    table = make_table("Kernel", ">Time µs", ">Compute", ">DRAM", ">Occupancy")
    for launch in counters:
        shares = (launch.compute_percent, launch.memory_percent, launch.occupancy_percent)
        cells = ["-" if share is None else f"{share:.0f}%" for share in shares]
        table.add_row(_name(launch.name), "-" if launch.time_us is None else figure(launch.time_us), *cells)
    print_section(console, shape_label(shape), table if counters else plain("It launched no kernel."))
    cut = f" It stops after {MOST_NCU_KERNELS} launches." if len(counters) >= MOST_NCU_KERNELS else ""
    _footer(console, f"Shares of the device's peak. The clocks were left as they are.{cut}", file, "ncu-ui")


def show_sanitized(
    console: Console, name: str, source: str, tool: str, found: Sanitized, file: Path | None
) -> None:
    if not found.count:
        nothing = f" {name}: {tool} found nothing at {plural(found.shape_count, 'shape')}"
        console.print(plain("clean", "bold green") + plain(nothing))
        return
    console.print(plain(plural(found.count, "error"), "bold red") + plain(f" {name}, by {tool}"))
    for finding in found.findings:
        location = f"{source}:{finding.line}: " if finding.line else ""
        console.print(plain(f"\n{location}{finding.what}", "bold"), soft_wrap=True)
        lines = [plain(f"  {finding.code}", "cyan")] if finding.code else []
        print_indented(console, lines + [plain(detail, "dim") for detail in finding.details])
    if found.failure:  # mostly the fault above, as the entry saw it
        console.print(plain(f"\nIt ended as {found.failure.verdict}: {_in_one_line(found.failure)}"))
    console.print(plain(f"\nThe whole log: {file}", "dim"), soft_wrap=True)


def outcome_json(
    submission: Submission, model: str, failure: Failure | None, file: Path | None
) -> dict[str, Any]:
    """The keys that `profile --json` and `sanitize --json` share."""
    return {
        "submission": submission.name,
        "task": submission.task.name,
        "device": model,
        "verdict": failure.verdict if failure else None,
        "reason": failure.reason if failure else "",
        "file": str(file) if file else None,
    }


def _in_one_line(failure: Failure) -> str:
    """The exception behind a failure, or else the start of its reason."""
    if failure.details.error_line:
        return failure.details.error_line
    without_log = failure.reason.removesuffix(failure.details.log_tail)
    return without_log.partition("\n")[0]


def _heading(console: Console, submission: Submission, model: str) -> None:
    console.print(plain(f"{submission.name}, for {submission.task.name} on {model}", "bold"))


def _footer(console: Console, remark: str, file: Path | None, viewer: str) -> None:
    console.print(plain(f"\n{remark}", "dim"))
    if file:
        console.print(plain(f"Open {file} in {viewer}"), soft_wrap=True)


def _name(name: str) -> Text:
    if not name.startswith("Mem"):
        name = _NOISE.sub("", name) or name
    return plain(name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}...")


def _dimensions(sizes: Sequence[int]) -> str:
    return re.sub(r"(×1)+$", "", "×".join(map(str, sizes)))

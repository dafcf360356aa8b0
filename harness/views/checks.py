"""The doctor's report in the terminal."""

import itertools
from collections.abc import Sequence

from rich.console import Console
from rich.table import Table

from harness.common.text import plural
from harness.tools.doctor.check import Check
from harness.views.terminal import plain

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "bold red"}


def show_checks(console: Console, checks: Sequence[Check]) -> None:
    name_width = max(len(check.name) for check in checks)
    for section, members in itertools.groupby(checks, key=lambda check: check.section):
        console.print(plain(section, "bold"))
        table = Table.grid(padding=(0, 2))
        table.add_column(width=6, justify="right")
        table.add_column(width=name_width)
        table.add_column(overflow="fold")
        for check in members:
            table.add_row(plain(check.status, _COLOURS[check.status]), plain(check.name), plain(check.detail))
        console.print(table)
    failed = sum(check.status == "fail" for check in checks)
    warned = sum(check.status == "warn" for check in checks)
    console.print(f"\n{plural(failed, 'failure')}, {plural(warned, 'warning')}")

"""Opening a judge, for the verbs that need one."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.cli.workspace import Workspace
from harness.launch.forkserver import ForkServer
from harness.launch.launcher import Launcher
from harness.model.job import Options
from harness.model.sandbox_layers import LAYERS
from harness.views.progress import show_progress

if TYPE_CHECKING:
    from harness.judge.judge import Judge


def hidden_from_entries(workspace: Workspace) -> list[Path]:
    return [workspace.home, workspace.home / "submissions", workspace.store.folder, workspace.store.results]


@contextmanager
def open_launcher(workspace: Workspace) -> Iterator[Launcher]:
    with ForkServer() as server:
        yield Launcher(workspace.competition, server, hidden_from_entries(workspace))


@contextmanager
def open_judge(workspace: Workspace, device: str) -> Iterator["Judge"]:
    with open_launcher(workspace) as launcher:
        # torch is imported only now, while the fork server imports its own.
        with show_progress(workspace.errors, "kernelrank") as progress:
            progress("loading torch")
            from harness.device.select import select_device
            from harness.judge.judge import Judge

            judge = Judge(workspace.competition, select_device(device), launcher)
        yield judge


def judging_options(arguments: Namespace, **others: Any) -> Options:
    return Options(
        run_limit_s=getattr(arguments, "timeout", None),
        build_limit_s=arguments.build_timeout,
        sandbox=() if arguments.no_sandbox else LAYERS,
        require_sandbox=arguments.require_sandbox,
        emulate=not arguments.no_emulation,
        **others,
    )

"""`kernelrank rerank`"""

from argparse import Namespace

from harness.cli.results import show_batch
from harness.cli.workspace import Workspace
from harness.service.rejudge import rerank


def execute(workspace: Workspace, arguments: Namespace) -> int:
    runs = rerank(workspace.service, arguments.task, arguments.top, arguments.rounds, workspace.options())
    return show_batch(workspace, runs)

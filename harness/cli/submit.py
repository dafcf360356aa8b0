"""`kernelrank submit`: `run --server`, for one entry, with the server taken from the environment."""

import os
from argparse import Namespace
from contextlib import closing

from harness.cli.lookup import named_submissions
from harness.cli.results import show_batch
from harness.cli.workspace import Workspace
from harness.common.errors import UsageError
from harness.views.terminal import plain


def execute(arguments: Namespace) -> int:
    arguments.server = arguments.server or os.environ.get("KERNELRANK_SERVER", "").strip()
    if not arguments.server:
        raise UsageError("give --server, or set KERNELRANK_SERVER; your sign-in link is SERVER/sign-in#TOKEN")
    arguments.entries = [arguments.entry]
    arguments.author = None
    with closing(Workspace(arguments)) as workspace:
        assert workspace.remote is not None
        submissions = named_submissions(workspace, arguments)
        if len(submissions) > 1:
            raise UsageError(f"{arguments.entry} is {len(submissions)} entries; submit one at a time")
        [submission] = submissions
        if submission.problem:
            raise UsageError(f"{submission.path} was not sent: {submission.problem}")
        if not arguments.no_wait:
            return show_batch(
                workspace, workspace.remote.judge(submissions, workspace.options()), with_maps=True
            )
        upload = workspace.remote.send(submission, workspace.options())
        if workspace.json:
            workspace.emit(upload)
        else:
            workspace.console.print(plain(f"Submitted: {upload['url']}"))
    return 0

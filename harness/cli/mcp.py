"""`kernelrank mcp`"""

from argparse import Namespace
from contextlib import closing

from harness.cli.workspace import Workspace
from harness.common.errors import UsageError
from harness.service.calls import Calls


def execute(workspace: Workspace, arguments: Namespace) -> int:
    try:
        from harness.agents.tools import make_server
    except ImportError:
        raise UsageError("mcp needs its SDK: run `pip install '.[mcp]'` in kernelrank's folder") from None
    workspace.service.open_queue()
    with closing(Calls(workspace.service, None)) as calls:
        make_server(calls, workspace.competition, arguments.task, workspace.options()).run()
    return 0

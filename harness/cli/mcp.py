"""`kernelrank mcp`"""

from argparse import Namespace
from contextlib import closing

from harness.cli.workspace import Workspace
from harness.common.errors import UsageError
from harness.service.calls import Calls
from harness.service.remote_calls import RemoteCalls


def execute(workspace: Workspace, arguments: Namespace) -> int:
    try:
        from harness.agents.tools import make_server
    except ImportError:
        raise UsageError("mcp needs its SDK: run `pip install '.[mcp]'` in kernelrank's folder") from None
    calls: Calls | RemoteCalls
    if workspace.remote:
        calls = RemoteCalls(workspace.remote)
    else:
        workspace.service.open_queue()
        calls = Calls(workspace.service, None)
    with closing(calls):
        make_server(calls, workspace.competition, arguments.task, workspace.options()).run()
    return 0

"""Starts a worker as a new program, since a sanitizer or a profiler has to launch what it watches.

It is run by its path: the folder around the package may hold the competition, which the sandbox hides.
"""

import importlib.util
import json
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn


def become_tool(request: Mapping[str, Any], channel_descriptor: int, sandbox: list[str]) -> NoReturn:
    """Replace this process with the requested tool, which runs this file as its target."""
    os.dup2(channel_descriptor, 0)  # every tool passes stdin on to its target
    os.chdir(request["folder"])
    command = [*request["tool"], sys.executable, __file__, json.dumps([request, sandbox])]
    os.execve(command[0], command, os.environ | request["environment"])


def main() -> None:
    request, sandbox = json.loads(sys.argv[1])
    sys.path[0] = request["folder"]
    spec = importlib.util.spec_from_file_location("harness", Path(__file__).parents[1] / "__init__.py")
    assert spec is not None and spec.loader is not None
    sys.modules["harness"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["harness"])
    from harness.transport.channel import Channel
    from harness.worker.serving import serve

    channel = Channel(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    serve(request, channel, sandbox)


if __name__ == "__main__":
    main()

"""Turns a confined process into a worker."""

import faulthandler
import os
import signal
import sys
import tempfile

from harness.transport.channel import Channel, Message
from harness.worker.worker import Worker


def serve(request: Message, channel: Channel, sandbox: list[str]) -> None:
    """Set up the entry's environment, and answer the judge until it hangs up."""
    os.environ.update(request["environment"])
    os.chdir(request["folder"])
    tempfile.tempdir = None  # forget the server's
    sys.argv[:] = ["submission.py"]
    # A copy of the descriptor, since entries replace sys.stderr.
    stacks = os.dup(2)
    faulthandler.enable(stacks, all_threads=False)
    faulthandler.register(signal.SIGUSR1, stacks, all_threads=False)
    Worker(channel, sandbox, request).run()

"""The far end of `--ssh`: passes requests from standard input to a judge, and its answers back."""

import io
import os
import pickle
import queue
import shutil
import threading
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path, PurePath
from typing import Any

# The caller sends something this often. A network that has gone closes no connection, so silence must tell.
BEAT_S = 5
_SILENCE_LIMIT_S = 60
_PICKLE_PROTOCOL = 5


class _PortablePickler(pickle.Pickler):
    """Pickles for another release of Python, in which pathlib's classes may lie elsewhere."""

    def reducer_override(self, value: Any) -> Any:
        return (_path, (value.as_posix(),)) if isinstance(value, PurePath) else NotImplemented


def pickled(message: Any) -> bytes:
    content = io.BytesIO()
    _PortablePickler(content, _PICKLE_PROTOCOL).dump(message)
    return content.getvalue()


def _path(text: str) -> Path:
    return Path(text)


def relay(folder: str) -> None:
    """Serve until the caller has gone. `folder` holds this copy of the harness, and is then removed."""
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    incoming = Connection(os.dup(0), writable=False)
    outgoing = Connection(os.dup(1), readable=False)
    os.dup2(2, 1)
    threading.Thread(target=_listen, args=(incoming, requests, folder), daemon=True).start()
    try:
        _answer(requests, outgoing)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _listen(incoming: Connection, requests: "queue.SimpleQueue[bytes]", folder: str) -> None:
    with suppress(EOFError, OSError):
        while incoming.poll(_SILENCE_LIMIT_S):
            requests.put(incoming.recv_bytes())
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)  # the judge notices, and so in turn do its workers


def _answer(requests: "queue.SimpleQueue[bytes]", outgoing: Connection) -> None:
    # Late, so that the folder is removed even if this machine lacks a package that they need.
    from harness.common.errors import MachineError, UsageError
    from harness.executors.process import JudgeProcess
    from harness.model.job import LONGEST_POLL_S
    from harness.model.verdict import Failure

    def send(message: Any) -> None:
        outgoing.send_bytes(pickled(message))

    judge = None
    while True:
        request = pickle.loads(requests.get())
        if request is None:
            continue
        method, arguments = request
        try:
            if judge is None:
                judge = JudgeProcess(*arguments)
                outcome: Any = judge.model, judge.kind, judge.cautions
            else:
                outcome = judge.call(method, arguments, LONGEST_POLL_S, send)  # the caller keeps the time
        except (UsageError, MachineError, OSError, Failure) as error:
            outcome = error
        send((outcome, judge is not None and judge.is_alive()))

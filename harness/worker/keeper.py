"""A worker's parent. It keeps the worker's log, and sees that nothing the entry starts outlives the run.

The judge holds the other end of the keeper's leash. Whether the judge asks, is interrupted or is
killed outright, the leash tells the keeper, and the keeper ends everything below it.
"""

import ctypes
import os
import select
import signal
import traceback
from contextlib import suppress
from pathlib import Path

import psutil

from harness.transport.channel import Channel, Message
from harness.worker.serve import serve

# Far more than any build prints.
OUTPUT_LIMIT_BYTES = 64 << 20
# A log keeps this much of its start, and as much of its end.
_LOG_PART_BYTES = 128 << 10
_POLL_S = 0.02
_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


class _Log:
    def __init__(self, pipe: int) -> None:
        self.pipe = pipe
        self.total_bytes = 0
        self._head = self._tail = b""
        os.set_blocking(pipe, False)

    def read(self) -> bool:
        """Take what is waiting, and say whether there was any."""
        try:
            data = os.read(self.pipe, 1 << 16)
        except BlockingIOError:
            return False
        self.total_bytes += len(data)
        room = _LOG_PART_BYTES - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[room:])[-_LOG_PART_BYTES:]
        return bool(data)

    def content(self) -> bytes:
        dropped = self.total_bytes - len(self._head) - len(self._tail)
        return self._head + (f"\n[{dropped:,} bytes left out]\n".encode() if dropped else b"") + self._tail


def keep(request: Message, leash_descriptor: int, channel_descriptor: int, log_descriptor: int) -> None:
    leash = Channel(leash_descriptor)
    # Orphans become our children instead of init's, so a daemon cannot slip away.
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
    output, worker_output = os.pipe()
    worker = os.fork()
    if worker == 0:
        leash.close()
        os.close(log_descriptor)
        os.close(output)
        _become_worker(request, channel_descriptor, worker_output)
    os.close(channel_descriptor)

    log = _Log(output)
    try:
        ending = _watch(worker, leash, log)
    finally:
        _end_descendants()
    while log.read():
        pass
    os.write(log_descriptor, log.content())
    with suppress(OSError):
        leash.send(ending)


def _become_worker(request: Message, channel_descriptor: int, output: int) -> None:
    try:
        os.setsid()
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        with suppress(OSError):  # if memory runs out, the kernel should pick the entry and not the judge
            Path("/proc/self/oom_score_adj").write_text("1000")
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        serve(request, Channel(channel_descriptor))
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _watch(worker: int, leash: Channel, log: _Log) -> Message:
    """Wait until the worker must end, and say why."""
    while True:
        ready = select.select([leash.fileno(), log.pipe], [], [], _POLL_S)[0]
        log.read()
        if log.total_bytes > OUTPUT_LIMIT_BYTES:
            return {"limit": f"printed more than the limit of {OUTPUT_LIMIT_BYTES >> 20} MB"}
        ended, status = os.waitpid(worker, os.WNOHANG)
        if ended:
            return {"exit_code": os.waitstatus_to_exitcode(status)}
        if leash.fileno() in ready:
            if (leash.receive() or {}).get("show_stack"):
                os.kill(worker, signal.SIGUSR1)
                while select.select([log.pipe], [], [], 0.1)[0] and log.total_bytes < OUTPUT_LIMIT_BYTES:
                    log.read()
            return {}


def _end_descendants() -> None:
    while True:
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                process.kill()
        try:
            os.wait()
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return

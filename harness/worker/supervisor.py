"""A worker's parent. It collects the worker's log, enforces its limits, and lets nothing outlive the run.

The judge holds the other end of the supervisor's control socket. Whether the judge asks it to stop, is
interrupted or is killed outright, the supervisor learns of it there and ends all its descendants.
"""

import os
import select
import signal
import sys
import time
import traceback
from contextlib import suppress
from pathlib import Path

import psutil

from harness.model.sandbox_layers import NAMESPACES
from harness.sandbox import namespaces
from harness.sandbox.confine import confine
from harness.sandbox.policy import Policy
from harness.sandbox.syscalls import PR_SET_CHILD_SUBREAPER, PR_SET_PDEATHSIG, prctl
from harness.transport.channel import Channel, Message
from harness.worker import limits
from harness.worker.disk import DiskLimit
from harness.worker.log import Log
from harness.worker.serving import serve
from harness.worker.under_tool import become_tool

_POLL_S = 0.02
# Counting walks all of /proc, which takes a millisecond or more.
_COUNT_EVERY_S = 0.2


def supervise(request: Message, control_fd: int, channel_fd: int, log_fd: int) -> None:
    """Fork a worker and watch it until it ends. Then write its log, and tell the judge how it ended."""
    control_socket = Channel(control_fd)
    # Orphans become our children instead of init's, so a daemon cannot slip away.
    prctl(PR_SET_CHILD_SUBREAPER, 1)
    isolated = NAMESPACES in request["layers"]
    if isolated:
        namespaces.unshare()
    disk = DiskLimit(request["writable"])
    output, worker_output = os.pipe()
    child = os.fork()
    if child == 0:
        control_socket.close()
        os.close(log_fd)
        os.close(output)
        _become_worker(request, channel_fd, worker_output)
    os.close(channel_fd)

    log = Log(output)
    try:
        ending = _watch(child, isolated, control_socket, log, disk, request)
    finally:
        _end_descendants(child)
    while log.read():
        pass
    os.write(log_fd, log.content())
    with suppress(OSError):
        control_socket.send(ending)


def _become_worker(request: Message, channel_fd: int, output: int) -> None:
    try:
        os.setsid()
        with suppress(OSError):  # if memory runs out, the kernel should pick the entry and not the judge
            Path("/proc/self/oom_score_adj").write_text("1000")
        os.dup2(output, 1)
        os.dup2(output, 2)
        os.close(output)
        # The server's first path is the folder around the harness, which may hold the whole competition.
        sys.path[0] = request["folder"]
        policy = Policy.of(request["writable"], request["hidden"], request["gpus"], [request["bindings"]])
        if NAMESPACES in request["layers"]:
            namespaces.become_init(policy)
        prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        # Outside namespaces, Landlock opens only our own part of /proc, and a tool's child needs more.
        unconfined = request["tool"] and NAMESPACES not in request["layers"]
        sandbox = confine(policy, [] if unconfined else request["layers"])
        if sandbox and NAMESPACES not in sandbox:
            # Inductor's pool of compilers needs /dev/shm, which only namespaces can make private.
            os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
        if request["tool"]:
            become_tool(request, channel_fd, sandbox)
        serve(request, Channel(channel_fd), sandbox)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _watch(
    child: int, isolated: bool, control_socket: Channel, log: Log, disk: DiskLimit, request: Message
) -> Message:
    """Wait until the worker must end, and say why."""
    counted_at = time.monotonic()
    while True:
        ready = select.select([control_socket.fileno(), log.pipe], [], [], _POLL_S)[0]
        log.read()
        excess = limits.output_excess(log.total_bytes)
        if not excess and time.monotonic() - counted_at > _COUNT_EVERY_S:
            excess = limits.resource_excess(request["memory_gb"], request["container_bytes"]) or disk.excess()
            counted_at = time.monotonic()
        if excess:
            return {"limit": excess}
        ended, status = os.waitpid(child, os.WNOHANG)
        if ended:
            code = os.waitstatus_to_exitcode(status)
            return {"exit_code": namespaces.workers_exit_code(code) if isolated else code}
        if control_socket.fileno() in ready:
            if (control_socket.receive() or {}).get("show_stack"):
                _log_stack(psutil.Process(child), isolated, log)
            return {}


def _log_stack(child: psutil.Process, isolated: bool, log: Log) -> None:
    with suppress(psutil.Error, ValueError):
        worker = min(child.children(), key=psutil.Process.create_time) if isolated else child
        worker.send_signal(signal.SIGUSR1)
    deadline = time.monotonic() + 1
    while select.select([log.pipe], [], [], 0.1)[0] and time.monotonic() < deadline:
        log.read()


def _end_descendants(group: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, signal.SIGKILL)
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

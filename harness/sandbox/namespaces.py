"""The namespace layer: no network, no other visible process, a read-only file system, and a private /tmp."""

import os
import resource
import signal
import struct
from collections.abc import Iterable
from pathlib import Path

from harness.sandbox.policy import Policy
from harness.sandbox.syscalls import PR_SET_PDEATHSIG, call, prctl

_NEW_MOUNTS = 1 << 17
_NEW_IPC = 1 << 27
_NEW_USERS = 1 << 28
_NEW_PIDS = 1 << 29
_NEW_NETWORK = 1 << 30
_NO_SUID_OR_DEVICES = 6
_NO_EXEC = 8
_BIND = 1 << 12
_RECURSIVE = 1 << 14
_PRIVATE = 1 << 18
_MOUNT_SETATTR = 442
_AT_CWD = -100
_AT_RECURSIVE = 0x8000
_READ_ONLY = 1

# Entries hard-code /tmp, and Python's multiprocessing needs /dev/shm. Each gets an empty one, in memory.
PRIVATE_FOLDERS = (Path("/tmp"), Path("/dev/shm"))
_PRIVATE_OPTIONS = b"size=2g"
# A backstop for a fork bomb between the supervisor's process counts. Threads count too.
_MAX_TASKS = 8192
_SIGNAL_BASE = 128


def available() -> bool:
    """Whether this system allows the namespaces.

    The whole set-up is tried in a child, since some systems allow the first steps and refuse a later one.
    """
    child = os.fork()
    if child == 0:
        try:
            unshare()
            init = os.fork()
            if init:
                os._exit(int(os.waitpid(init, 0)[1] != 0))
            _mount(Policy([], [], [], []))
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def unshare() -> None:
    """Create the namespaces. The caller's next child becomes their first process."""
    user = os.geteuid()
    group = os.getegid()
    call("unshare", _NEW_USERS | _NEW_PIDS | _NEW_NETWORK | _NEW_IPC)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def become_init(policy: Policy) -> None:
    """Set up the mounts and fork the worker. Returns only in the worker.

    The caller stays behind as process 1, which ignores most signals and so could not be the worker. When it
    ends, the kernel ends everything else in the namespace.
    """
    prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    _mount(policy)
    most = min(limit for limit in (_MAX_TASKS, *resource.getrlimit(resource.RLIMIT_NPROC)) if limit >= 0)
    resource.setrlimit(resource.RLIMIT_NPROC, (most, most))
    worker = os.fork()
    if worker == 0:
        return
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))
    ended, status = os.wait()
    while ended != worker:
        ended, status = os.wait()
    code = os.waitstatus_to_exitcode(status)
    os._exit(code if code >= 0 else _SIGNAL_BASE - code)


def workers_exit_code(init_code: int) -> int:
    """Recover the worker's exit code from process 1's, which reports signal N as 128 + N."""
    was_signalled = _SIGNAL_BASE < init_code < _SIGNAL_BASE + signal.NSIG
    return _SIGNAL_BASE - init_code if was_signalled else init_code


def _mount(policy: Policy) -> None:
    call("unshare", _NEW_MOUNTS)
    call("mount", None, b"/", None, _RECURSIVE | _PRIVATE, None)
    # Landlock does not cover chmod or utime; this does.
    _set_read_only(Path("/"), True)
    for folder in filter(Path.is_dir, PRIVATE_FOLDERS):
        _cover_with_tmpfs(folder, [*policy.readable, *policy.writable], policy.links)
    for folder in policy.writable:
        _bind(folder, folder)
        _set_read_only(folder, False)

    # CUDA fails unless it can name its threads in /proc, so only the kernel's settings are made read-only.
    call("mount", b"proc", b"/proc", b"proc", _NO_SUID_OR_DEVICES | _NO_EXEC, None)
    for path in Path("/proc").iterdir():
        belongs_to_a_process = path.name.isdigit() or path.is_symlink()
        if not belongs_to_a_process and (path.is_dir() or path.stat().st_mode & 0o222):
            _bind(path, path)
            _set_read_only(path, True)


def _cover_with_tmpfs(folder: Path, needed: Iterable[Path], links: Iterable[Path]) -> None:
    """Cover `folder` with an empty one, keeping what the worker needs from inside it."""
    kept = {path: os.open(path, os.O_PATH) for path in sorted(needed) if folder in path.parents}
    targets = {link: link.readlink() for link in links if folder in link.parents}
    call("mount", b"tmpfs", bytes(folder), b"tmpfs", _NO_SUID_OR_DEVICES, _PRIVATE_OPTIONS)
    for path, descriptor in kept.items():
        source = Path(f"/proc/self/fd/{descriptor}")
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            if source.is_dir():
                path.mkdir()
            else:
                path.touch()
            _bind(source, path)
        os.close(descriptor)
    for link, target in targets.items():
        if not link.is_symlink():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(target)


def _bind(source: Path, target: Path) -> None:
    call("mount", bytes(source), bytes(target), None, _BIND | _RECURSIVE, None)


def _set_read_only(path: Path, read_only: bool) -> None:
    to_set = _READ_ONLY if read_only else 0
    to_clear = 0 if read_only else _READ_ONLY
    change = struct.pack("=QQQQ", to_set, to_clear, 0, 0)
    call("syscall", _MOUNT_SETATTR, _AT_CWD, bytes(path), _AT_RECURSIVE, change, len(change))

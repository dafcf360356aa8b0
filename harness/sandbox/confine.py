"""Applies the sandbox to a worker, while it still has one thread and has not loaded an entry."""

import os
import resource
import struct
from collections.abc import Collection, Iterable
from pathlib import Path

from harness.model.sandbox_layers import LANDLOCK, NAMESPACES, SECCOMP
from harness.sandbox import landlock, namespaces, seccomp
from harness.sandbox.policy import Policy
from harness.sandbox.syscalls import PR_SET_NO_NEW_PRIVS, call, prctl

_LARGEST_FILE_BYTES = 8 << 30
_CAPABILITIES_VERSION = 0x20080522
_PROC = Path("/proc")
# The parts of /proc that tell nothing of other processes.
_OF_THE_MACHINE = (
    *("cpuinfo", "meminfo", "stat", "uptime", "loadavg", "version", "filesystems", "cgroups", "sys"),
    *("devices", "misc", "modules", "driver", "bus"),
)


def confine(policy: Policy, layers: Collection[str]) -> list[str]:
    """Confine this process, and return the layers that are in force.

    If `layers` names namespaces, the caller must already be in them.
    """
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if not layers:
        return []
    if resource.getrlimit(resource.RLIMIT_FSIZE)[0] == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_FSIZE, (_LARGEST_FILE_BYTES, _LARGEST_FILE_BYTES))
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    in_force = [NAMESPACES] if NAMESPACES in layers else []
    if LANDLOCK in layers and landlock.version() >= landlock.OLDEST_VERSION:
        if NAMESPACES in layers:
            landlock.restrict(policy, [], [*namespaces.PRIVATE_FOLDERS, _PROC])
        else:
            landlock.restrict(policy, _held_open(_OF_THE_MACHINE), _held_open(["self"]))
        in_force.append(LANDLOCK)
    if SECCOMP in layers and seccomp.restrict(has_namespaces=NAMESPACES in layers):
        in_force.append(SECCOMP)
    # Root has capabilities, and so has whoever made a user namespace. With them the mounts could be undone.
    call("capset", struct.pack("=Ii", _CAPABILITIES_VERSION, 0), bytes(24))
    return sorted(in_force)


def _held_open(names: Iterable[str]) -> list[Path]:
    """Open parts of /proc for good: a rule is on an inode, which procfs would otherwise drop and recreate."""
    paths = [_PROC / name for name in names if (_PROC / name).exists()]
    for path in paths:
        os.open(path, os.O_PATH)
    return paths

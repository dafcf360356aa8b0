"""Which layers of the sandbox this machine allows, found without starting a worker."""

import os

from harness.model.sandbox_layers import LANDLOCK, NAMESPACES, SECCOMP
from harness.sandbox import landlock, namespaces, seccomp
from harness.sandbox.syscalls import PR_SET_NO_NEW_PRIVS, prctl


def available_layers() -> list[str]:
    """List the layers that this machine allows. It forks, so call it before any thread is started."""
    found = {
        LANDLOCK: landlock.version() >= landlock.OLDEST_VERSION,
        NAMESPACES: namespaces.available(),
        SECCOMP: _has_seccomp(),
    }
    return [layer for layer, is_there in found.items() if is_there]


def _has_seccomp() -> bool:
    child = os.fork()
    if child:
        return os.waitpid(child, 0)[1] == 0
    try:
        prctl(PR_SET_NO_NEW_PRIVS, 1)
        os._exit(int(not seccomp.restrict(has_namespaces=False)))
    finally:
        os._exit(1)

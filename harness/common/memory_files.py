"""Files that live only in memory, from the C library: some builds of Python lack `os.memfd_create`."""

import ctypes
import fcntl
import os

_CLOSE_ON_EXEC = 1
_ALLOW_SEALING = 2
_ADD_SEALS = 1033
_NO_MORE_SEALS = 1
_NO_SHRINKING = 2
_NO_GROWING = 4


def memory_file(name: str) -> int:
    """Create an empty one, and return its descriptor."""
    create = ctypes.CDLL(None, use_errno=True).memfd_create
    descriptor: int = create(name.encode(), _CLOSE_ON_EXEC | _ALLOW_SEALING)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def seal_size(descriptor: int) -> None:
    """Fix a memory file's size for good, in every process."""
    fcntl.fcntl(descriptor, _ADD_SEALS, _NO_SHRINKING | _NO_GROWING | _NO_MORE_SEALS)

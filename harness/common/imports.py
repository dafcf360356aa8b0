"""Importing torch sooner, and leaving no trace of it."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def importing_torch() -> Iterator[None]:
    """Surround torch's import in a process that will be killed, or that forks.

    The garbage collector is kept away from the objects that the block makes, which must never die. Looking
    for garbage among them takes a seventh of the time of the import.

    LLVM's OpenMP, which conda's torch uses, makes a file for each process and removes it only at a clean
    exit. After a fork into a PID namespace, every worker's would have the same name.
    """
    os.environ["KMP_INIT_AT_FORK"] = "FALSE"
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        with suppress(OSError):
            os.unlink(f"/dev/shm/__KMP_REGISTERED_LIB_{os.getpid()}_{os.getuid()}")

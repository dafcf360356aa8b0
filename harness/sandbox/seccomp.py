"""The seccomp layer: a system-call filter that leaves no way to open a connection.

A network namespace does not cover sockets in the file system, such as Docker's, and containers often do not
allow namespaces. Unix sockets can still be created and listened on, which CUDA does at start.
"""

import ctypes
import errno
import platform
import socket
import struct

from harness.sandbox.syscalls import PR_SET_SECCOMP, prctl

# The audit code of each architecture, and its numbers for socket and connect.
_MACHINES = {"x86_64": (0xC000003E, 41, 42), "aarch64": (0xC00000B7, 198, 203)}
_IO_URING_SETUP = 425  # its rings can open sockets without those calls
_X32_CALLS = 0x40000000

_LOAD = 0x20
_IF_EQUAL = 0x15
_IF_AT_LEAST = 0x35
_RETURN = 0x06
_NUMBER = 0
_ARCHITECTURE = 4
_FIRST_ARGUMENT = 16
_ALLOW = 0x7FFF0000
_FAIL = 0x00050000
_FILTER_MODE = 2


def restrict() -> bool:
    """Install the filter, and return whether it is in force."""
    if platform.machine() not in _MACHINES:
        return False
    architecture, socket_call, connect_call = _MACHINES[platform.machine()]
    # Each is (operation, instructions to skip if true, if false, operand).
    program = [
        (_LOAD, 0, 0, _ARCHITECTURE),
        (_IF_EQUAL, 0, 8, architecture),
        (_LOAD, 0, 0, _NUMBER),
        (_IF_AT_LEAST, 6, 0, _X32_CALLS),
        (_IF_EQUAL, 6, 0, connect_call),
        (_IF_EQUAL, 4, 0, _IO_URING_SETUP),
        (_IF_EQUAL, 0, 2, socket_call),
        (_LOAD, 0, 0, _FIRST_ARGUMENT),
        (_IF_EQUAL, 0, 1, socket.AF_UNIX),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _FAIL | errno.EACCES),
        # CUDA looks for daemons of its own at start, and goes on when they are not there.
        (_RETURN, 0, 0, _FAIL | errno.ENOENT),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *step) for step in program))
    try:
        prctl(PR_SET_SECCOMP, _FILTER_MODE, struct.pack("HP", len(program), ctypes.addressof(code)))
    except OSError:
        return False
    return True

"""Commands that run another as on a machine that allows less than this one."""

import subprocess
import sys

import pytest

from harness.sandbox import landlock

# In a user namespace of its own, whose limit leaves the machine's alone.
_SWITCH_OFF = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"'
WITHOUT_NAMESPACES = ("unshare", "--user", "--map-root-user", "sh", "-c", _SWITCH_OFF, "sh")

# The kernel answers that it has no such call.
_HIDE_LANDLOCK = """
import ctypes, os, struct, sys
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, 444), (0x06, 0, 0, 0x50000 | 38), (0x06, 0, 0, 0x7FFF0000)]
program = ctypes.create_string_buffer(b"".join(struct.pack("=HBBI", *step) for step in steps))
libc = ctypes.CDLL(None)
assert not libc.prctl(38, 1, 0, 0, 0)
assert not libc.prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(program)), 0, 0)
os.execvp(sys.argv[1], sys.argv[1:])
"""
WITHOUT_LANDLOCK = (sys.executable, "-c", _HIDE_LANDLOCK)


def _works(command):
    try:
        return subprocess.run([*command, "true"], capture_output=True).returncode == 0
    except OSError:
        return False


can_switch_off = pytest.mark.skipif(
    landlock.version() < landlock.OLDEST_VERSION or not _works(WITHOUT_NAMESPACES),
    reason="needs Landlock, and a user namespace to switch the others off in",
)

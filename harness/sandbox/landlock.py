"""The Landlock layer: limits which files a process may open, and stops it tracing or signalling others."""

import os
import struct
from collections.abc import Iterable
from pathlib import Path

from harness.sandbox.policy import Policy
from harness.sandbox.syscalls import call

_CREATE_RULESET = 444
_ADD_RULE = 445
_RESTRICT_SELF = 446
_ASK_VERSION = 1
_PATH_BENEATH = 1
_EXECUTE = 1
_WRITE_FILE = 1 << 1
_READ_FILE = 1 << 2
_READ_DIR = 1 << 3
_TRUNCATE = 1 << 14
_READ = _EXECUTE | _READ_FILE | _READ_DIR
_ON_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE
# Every right up to truncation. The next, device ioctls, stays unrestricted: CUDA depends on them.
_ALL = (1 << 15) - 1
_SCOPE_SOCKETS_AND_SIGNALS = 0b11

# Before this (Linux 5.19) no file could be moved to another folder.
OLDEST_VERSION = 2
# From this one on (Linux 6.2) truncating a file is confined too.
TRUNCATION_VERSION = 3
# From this one on (Linux 6.12) signals are confined too.
SIGNALS_VERSION = 6


def version() -> int:
    """The kernel's Landlock ABI version, or 0 if it has no Landlock."""
    try:
        return call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)
    except OSError:
        return 0


def restrict(policy: Policy, of_proc: Iterable[Path], scratch: Iterable[Path]) -> None:
    """Limit this process to the paths in `policy`, to reading `of_proc`, and to full access to `scratch`."""
    known = _ALL if version() >= TRUNCATION_VERSION else _ALL & ~_TRUNCATE
    scopes = _SCOPE_SOCKETS_AND_SIGNALS if version() >= SIGNALS_VERSION else 0
    attributes = struct.pack("=QQQ", known, 0, scopes)
    ruleset = call("syscall", _CREATE_RULESET, attributes, len(attributes), 0)
    for paths, rights in (
        ([*policy.readable, *of_proc], _READ),
        ([*policy.listable, Path("/dev")], _READ_DIR),
        (policy.devices, _READ | _WRITE_FILE | _TRUNCATE),
        ([*policy.writable, *scratch], _ALL),
    ):
        for path in paths:
            _allow(ruleset, path, rights & known)
    call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def _allow(ruleset: int, path: Path, rights: int) -> None:
    try:
        descriptor = os.open(path, os.O_PATH)
    except (FileNotFoundError, PermissionError):
        return
    try:
        rule = struct.pack("=Qi", rights if path.is_dir() else rights & _ON_FILES, descriptor)
        call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
    finally:
        os.close(descriptor)

"""The seccomp layer: the system calls that an entry may not make.

Some are refused everywhere. The others make up for namespaces, which containers often do not allow, and for
what an older Landlock lacks.
"""

import errno
import os
import socket

from harness.sandbox import landlock
from harness.sandbox.bpf import Argument, Rule, install

_SUCCEED = 0
_SOCKET_TYPE_BITS = 0xF
_F_SETOWN = 8
_F_SETOWN_EX = 15
_FIOSETOWN = 0x8901
_SIOCSPGRP = 0x8902
_FS_IOC_SETFLAGS = 0x40086602
_FS_IOC_FSSETXATTR = 0x401C5820
_IOPRIO_WHO_PROCESS = 1

# A network namespace does not cover sockets in the file system, such as Docker's. Unix sockets with
# connections can still be created and listened on, which CUDA does at start.
_NO_CONNECTIONS = (
    *(
        Rule("socket socketpair", None, [Argument(0, socket.AF_UNIX), Argument(1, kind, _SOCKET_TYPE_BITS)])
        for kind in (socket.SOCK_STREAM, socket.SOCK_SEQPACKET)
    ),
    Rule("socket socketpair", errno.EACCES),
    Rule("connect", errno.ENOENT),  # CUDA looks for daemons of its own, and goes on if they are not there
    Rule("io_uring_setup", errno.EACCES),  # its rings can open sockets without those calls
)
_EVERYWHERE = (
    *_NO_CONNECTIONS,
    Rule("add_key request_key keyctl", errno.EACCES),  # the user's keyrings
    Rule("fallocate", errno.EOPNOTSUPP),  # which could fill a disk between two looks at it
)
# Landlock does not cover a file's mode, owner, times or attributes. A copy sets them, and must not fail.
_NO_CHANGED_METADATA = (
    Rule("utimensat", _SUCCEED, [Argument(1, 0)]),  # on a file that is open
    Rule("utimensat", errno.EPERM, [Argument(2, 0)]),  # a `touch`, which then opens its file instead
    Rule("utime utimes futimesat utimensat", _SUCCEED),
    Rule("chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat", _SUCCEED),
    Rule("setxattr lsetxattr fsetxattr setxattrat file_setattr", errno.EOPNOTSUPP),
    Rule("removexattr lremovexattr fremovexattr removexattrat", errno.EOPNOTSUPP),
    Rule("ioctl", errno.EPERM, [Argument(1, _FS_IOC_SETFLAGS)]),
    Rule("ioctl", errno.EPERM, [Argument(1, _FS_IOC_FSSETXATTR)]),
)
# A process may change its own limits and priority, for which it gives the number 0.
_NO_STEERING_OTHERS = (
    Rule(
        "prlimit64 sched_setaffinity sched_setparam sched_setscheduler sched_setattr", None, [Argument(0, 0)]
    ),
    Rule("setpriority", None, [Argument(0, os.PRIO_PROCESS), Argument(1, 0)]),
    Rule("ioprio_set", None, [Argument(0, _IOPRIO_WHO_PROCESS), Argument(1, 0)]),
    Rule("prlimit64 sched_setaffinity sched_setparam sched_setscheduler sched_setattr", errno.EPERM),
    Rule("setpriority ioprio_set", errno.EPERM),
)
_IN_PLACE_OF_NAMESPACES = (
    *_NO_CHANGED_METADATA,
    *_NO_STEERING_OTHERS,
    Rule("shmget shmat shmctl semget semop semctl semtimedop", errno.EACCES),
    Rule("msgget msgsnd msgrcv msgctl mq_open mq_unlink", errno.EACCES),
    # All of an entry's processes stay in one group, so that one signal ends them however fast they fork.
    Rule("setsid setpgid", _SUCCEED),
)
_NO_TRUNCATING = (
    Rule("truncate", errno.EACCES),
    Rule("open", errno.EACCES, [Argument(1, os.O_TRUNC, os.O_TRUNC | os.O_WRONLY | os.O_RDWR)]),
    Rule("open", errno.EACCES, [Argument(1, os.O_TRUNC | os.O_ACCMODE, os.O_TRUNC | os.O_ACCMODE)]),
    Rule("openat", errno.EACCES, [Argument(2, os.O_TRUNC, os.O_TRUNC | os.O_WRONLY | os.O_RDWR)]),
    Rule("openat", errno.EACCES, [Argument(2, os.O_TRUNC | os.O_ACCMODE, os.O_TRUNC | os.O_ACCMODE)]),
    Rule("openat2", errno.ENOSYS),
)


def restrict(has_namespaces: bool) -> bool:
    """Install the filter, and return whether it is in force."""
    rules = [*_EVERYWHERE]
    if landlock.OLDEST_VERSION <= landlock.version() < landlock.TRUNCATION_VERSION:
        rules += _NO_TRUNCATING
    if not has_namespaces:
        rules += _IN_PLACE_OF_NAMESPACES
        if landlock.version() < landlock.SIGNALS_VERSION:
            rules += _no_signals_but_to(os.getpid())
    return install(rules)


def _no_signals_but_to(process: int) -> list[Rule]:
    """Allow signals only to the worker, and to its group as a whole."""
    return [
        Rule("kill tgkill rt_sigqueueinfo rt_tgsigqueueinfo", None, [Argument(0, process)]),
        Rule("kill", None, [Argument(0, 0)]),
        Rule("kill tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_send_signal", errno.EPERM),
        # These have the kernel signal a process when a file is ready.
        *(Rule("fcntl", errno.EPERM, [Argument(1, command)]) for command in (_F_SETOWN, _F_SETOWN_EX)),
        *(Rule("ioctl", errno.EPERM, [Argument(1, command)]) for command in (_FIOSETOWN, _SIOCSPGRP)),
    ]

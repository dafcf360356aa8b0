"""The layers of the sandbox, by the names that records give them."""

from collections.abc import Collection

LANDLOCK = "landlock"
NAMESPACES = "namespaces"
SECCOMP = "seccomp"
LAYERS = (LANDLOCK, NAMESPACES, SECCOMP)

_CURES = {
    LANDLOCK: (
        "Landlock needs Linux 5.19 or later, with `landlock` in /sys/kernel/security/lsm. "
        "If it is not there, add it to the kernel's `lsm=` parameter. "
        "In Docker before 23, add `--security-opt seccomp=unconfined`"
    ),
    SECCOMP: "seccomp needs x86-64 or Arm64, and a kernel built with CONFIG_SECCOMP_FILTER",
}


def gaps(in_force: Collection[str] | None) -> list[str]:
    """Say what the missing layers leave open. `in_force` is None if no worker started.

    Landlock and seccomp together leave nothing open, so namespaces count only where one of them is missing.
    """
    if in_force is None:
        return []
    if not in_force:
        return ["no sandbox: an entry can do whatever this user can"]
    found = []
    if LANDLOCK not in in_force:
        access = "read" if NAMESPACES in in_force else "read and change"
        found.append(f"no landlock: an entry can {access} the user's files, other entries and the records")
    if SECCOMP not in in_force:
        reach = (
            "connect to local services" if NAMESPACES in in_force else "use the network, and harm the judge"
        )
        found.append(f"no seccomp: an entry can {reach}")
    return found


def confines_files(in_force: Collection[str]) -> bool:
    """Whether an entry is at least kept from changing the user's files."""
    return LANDLOCK in in_force or NAMESPACES in in_force


def cures(in_force: Collection[str]) -> str:
    """Say how to get the layers that are missing."""
    return ". ".join(cure for layer, cure in _CURES.items() if layer not in in_force)

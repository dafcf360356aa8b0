"""The layers of the sandbox, by the names that records give them."""

from collections.abc import Collection

LANDLOCK = "landlock"
NAMESPACES = "namespaces"
SECCOMP = "seccomp"
LAYERS = (LANDLOCK, NAMESPACES, SECCOMP)

_WITHOUT = {
    LANDLOCK: "an entry can read the user's files, other entries and the records (it needs Linux 6.2)",
    NAMESPACES: "an entry can see other processes, share /dev/shm and change file modes, "
    "and before Linux 6.12 signal the judge",
    SECCOMP: "an entry can connect to local services",
}


def gaps(in_force: Collection[str] | None) -> list[str]:
    """Say what each missing layer leaves open. `in_force` is None if no worker started."""
    if in_force is None:
        return []
    if not in_force:
        return ["no sandbox: an entry can do whatever this user can"]
    found = [f"no {layer}: {_WITHOUT[layer]}" for layer in LAYERS if layer not in in_force]
    if LANDLOCK not in in_force and NAMESPACES not in in_force:
        found.append("with neither landlock nor namespaces, an entry can also write wherever this user can")
    if SECCOMP not in in_force and NAMESPACES not in in_force:
        found.append("with neither seccomp nor namespaces, an entry can also use the network")
    return found

"""The build cache as a whole: where it is, how large it may grow, and emptying it."""

import math
import os
import re
import shutil
import zlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.common.errors import UsageError
from harness.common.locks import Lock, Progress

_DEFAULT_LIMIT_GB = 10
# Every run looks at each entry's size, so there must not be too many, however small.
MOST_ENTRIES = 10_000
# A lock's file cannot safely be removed, so all entries share this many. Two of one lock only take turns.
_LOCKS = 4096
# Only folders named like this are ever removed, whatever else the cache's folder holds.
_ENTRY_FOLDER = re.compile(r"\w*-[0-9a-f]{16}")


@dataclass(frozen=True)
class Cached:
    """One entry's folder in the build cache, with its size and the time of its last use."""

    folder: Path
    nbytes: int
    used_at: float


def cache_root() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kernelrank"
    return Path(os.environ.get("KERNELRANK_CACHE") or default).resolve()


def ceilings_folder() -> Path:
    return cache_root() / "ceilings"


def baselines_folder() -> Path:
    return cache_root() / "baselines"


def bindings_folder() -> Path:
    return cache_root() / "bindings"


def bindings_lock() -> Lock:
    return Lock(cache_root() / "bindings.lock", "", lambda step: None)


def limit_bytes() -> float:
    """The cache's size limit, from KERNELRANK_CACHE_GB."""
    text = os.environ.get("KERNELRANK_CACHE_GB") or str(_DEFAULT_LIMIT_GB)
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text) * 1e9
    raise UsageError(f"KERNELRANK_CACHE_GB={text!r} is not a number of GB, such as {_DEFAULT_LIMIT_GB}")


def folder_lock(folder: Path, progress: Progress = lambda step: None) -> Lock:
    """The lock that a run holds while it uses an entry's cache folder."""
    # Outside the folder, which can then be removed while its lock is held.
    return Lock(_lock_file(folder.parent, folder.name), "waiting for another run of this entry", progress)


def baseline_lock(file: Path, progress: Progress) -> Lock:
    """The lock that a run holds while it times a reference. It takes that reference's `folder_lock` too."""
    lock_file = _lock_file(cache_root(), file.name).with_suffix(".baseline")
    return Lock(lock_file, "waiting for another run to time the reference", progress)


def _lock_file(root: Path, name: str) -> Path:
    locks = root / "locks"
    locks.mkdir(parents=True, exist_ok=True)
    return locks / str(zlib.crc32(name.encode()) % _LOCKS)


def note_use(folder: Path) -> None:
    """Record an entry's size and time of use in its folder, so that no run has to walk the whole cache.

    The folder of an entry that keeps nothing is removed.
    """
    (folder / "size").unlink(missing_ok=True)
    if any(files for _, _, files in os.walk(folder)):
        (folder / "size").write_text(str(_measure(folder)))
    else:
        remove(folder)


def _measure(folder: Path) -> int:
    nbytes = 0
    for parent, _, files in os.walk(folder):
        for name in files:
            with suppress(OSError):
                nbytes += os.lstat(Path(parent, name)).st_blocks * 512
    return nbytes


def contents() -> list[Cached]:
    """List the cached entries, least recently used first."""
    found = []
    for folder in cache_root().glob("*-*"):
        if _ENTRY_FOLDER.fullmatch(folder.name) and folder.is_dir():
            size = folder / "size"
            try:
                found.append(Cached(folder, int(size.read_text()), size.stat().st_mtime))
            except (OSError, ValueError):  # its first run is under way, or was killed
                found.append(Cached(folder, _measure(folder), 0))
    return sorted(found, key=lambda cached: cached.used_at)


def trim(most_bytes: float) -> list[Cached]:
    """Remove the least recently used builds until the rest fit, and return them. Builds in use stay."""
    folders = contents()
    removed: list[Cached] = []
    excess = sum(cached.nbytes for cached in folders) - most_bytes
    for cached in folders:
        rest_fit = excess <= 0 and len(folders) - len(removed) <= MOST_ENTRIES
        if rest_fit and most_bytes:  # a limit of zero removes folders of no size too
            break
        lock = folder_lock(cached.folder)
        if lock.try_acquire():
            try:
                remove(cached.folder)
            finally:
                lock.release()
            excess -= cached.nbytes
            removed.append(cached)
    return removed


def remove(folder: Path) -> None:
    """Delete a folder, whatever permissions an entry set on its contents."""
    if not folder.exists():
        return
    folder.chmod(0o700)
    for parent, folders, _ in os.walk(folder):
        for name in folders:
            path = Path(parent, name)
            if not path.is_symlink():
                path.chmod(0o700)
    shutil.rmtree(folder)

"""Which paths a worker may read and write."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness.sandbox.needed import PACKAGE, needed_paths

_DEVICES = ("null", "zero", "full", "random", "urandom")
_GPUS = ("dxg", "nvidia*")


@dataclass(frozen=True)
class Policy:
    """The paths that a worker may read, list and write."""

    readable: Sequence[Path]
    listable: Sequence[Path]  # folders that hold something hidden: their other contents are in `readable`
    writable: Sequence[Path]
    devices: Sequence[Path]
    links: Sequence[Path] = ()  # symlinks through which the worker reaches any of these

    @classmethod
    def of(
        cls, writable: Sequence[str], hidden: Iterable[str], gpus: bool = True, shared: Sequence[str] = ()
    ) -> "Policy":
        """Allow reading the system, Python and the compilers, except `hidden`. Call it in the worker.

        The `shared` folders are readable even inside a hidden one.
        """
        # The entries that ship inside the package are public.
        secrets = {path for path in _resolved(hidden) if not path.is_relative_to(PACKAGE)}
        needed = [path for path in (*needed_paths(), *shared) if os.path.isabs(path) and os.path.exists(path)]
        wanted = [path for path in _resolved(needed) if path not in secrets]
        devices = (*_DEVICES, *_GPUS) if gpus else _DEVICES
        return cls(
            readable=sorted({part for path in wanted for part in _excluding(path, secrets)}),
            listable=[path for path in wanted if any(path in secret.parents for secret in secrets)],
            writable=_resolved(writable),
            devices=[path for pattern in devices for path in Path("/dev").glob(pattern)],
            links=sorted({link for path in {*needed, *writable} for link in _links(Path(path))}),
        )


def _resolved(paths: Iterable[str]) -> list[Path]:
    return sorted({Path(os.path.realpath(path)) for path in paths if os.path.isabs(path)})


def _links(path: Path) -> Iterator[Path]:
    """Yield the real location of each symlink that is followed on the way to `path`."""
    for step in filter(Path.is_symlink, (path, *path.parents)):
        folder = step.parent.resolve()
        yield folder / step.name
        yield from _links(folder / step.readlink())


def _excluding(path: Path, secrets: set[Path]) -> Iterator[Path]:
    """Yield paths that cover `path` apart from `secrets`. Landlock has allow rules, but no deny rules."""
    if not any(path in secret.parents for secret in secrets):
        yield path
    elif os.access(path, os.R_OK):
        for child in path.iterdir():
            if child not in secrets and not child.is_symlink():
                yield from _excluding(child, secrets)

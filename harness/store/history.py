"""An entry's versions, and finding entries, versions and runs by what people call them."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePath

from harness.errors import UsageError
from harness.store.run import Run

# A run's whole id, or the random part that ends it.
_RUN_ID = re.compile(r"(\d{8}T\d{6}-)?[0-9a-f]{8}")
_NUMBERED = re.compile(r"(.+)@([0-9]{1,9})")
_MOST_NAMED = 6


@dataclass(frozen=True)
class Version:
    number: int  # from 1, in the order that they were first recorded
    runs: tuple[Run, ...]

    @property
    def latest(self) -> Run:
        """At the task's own shapes, if any run was."""
        return ([run for run in self.runs if not run.custom_shape] or [*self.runs])[-1]


@dataclass(frozen=True)
class Found:
    versions: tuple[Version, ...]  # all of the entry's
    run: Run  # the one that was named, else the latest of what was
    whole_entry: bool  # no version or run was named

    @property
    def version(self) -> Version:
        return next(version for version in self.versions if self.run in version.runs)


class NotRecorded(UsageError):
    pass


def versions_of(runs: Sequence[Run], row: tuple[str, str, str]) -> tuple[Version, ...]:
    by_hash: dict[str, list[Run]] = {}
    for run in runs:
        if run.row == row:
            by_hash.setdefault(run.sha256, []).append(run)
    return tuple(Version(number, tuple(own)) for number, own in enumerate(by_hash.values(), 1))


def names_a_version(reference: str) -> bool:
    return bool(_RUN_ID.fullmatch(reference) or _NUMBERED.fullmatch(reference))


def find(runs: Sequence[Run], reference: str, task: str | None, author: str | None) -> Found:
    """`reference` is a run's id, or `[[task/]author/]name[@number]`, where a file may stand for the name."""
    for run in reversed(runs):
        if run.id == reference or (_RUN_ID.fullmatch(reference) and run.id.endswith(reference)):
            return Found(versions_of(runs, run.row), run, whole_entry=False)
    latest = {run.row: run for run in runs if task in (None, run.task) and author in (None, run.author)}
    name, number = reference, None
    if (numbered := _NUMBERED.fullmatch(reference)) and not _named(latest, reference):
        name, number = numbered[1], int(numbered[2])
    run = _only(_named(latest, name), name, latest)
    versions = versions_of(runs, run.row)
    if number is None:
        return Found(versions, run, whole_entry=True)
    if not 1 <= number <= len(versions):
        raise UsageError(f"{name} has no version {number}; its latest is {name}@{len(versions)}")
    return Found(versions, versions[number - 1].latest, whole_entry=False)


def _named(latest: dict[tuple[str, str, str], Run], name: str) -> list[Run]:
    """The latest run of each entry that fits best."""
    path = PurePath(name)
    entries = [run for run in latest.values() if run.submission in (name, path.name, path.stem)]
    # A folder that names one of their tasks or authors narrows them down; any other says nothing.
    folders = set(path.parts[:-1])
    for key in ("task", "author"):
        entries = [run for run in entries if getattr(run, key) in folders] or entries
    if len(path.parts) == 2 and not path.suffix:
        return [run for run in entries if path.parts[0] in (run.task, run.author)]
    return entries


def _only(entries: list[Run], name: str, latest: dict[tuple[str, str, str], Run]) -> Run:
    if len(entries) == 1:
        return entries[0]
    if entries:
        names = ["/".join(filter(None, run.row)) for run in entries[:_MOST_NAMED]]
        listed = ", ".join(names) + ", ..." * (len(entries) > _MOST_NAMED)
        raise UsageError(f"{name} could be {listed}; name one, or give --task or --author")
    close = difflib.get_close_matches(name, {run.submission for run in latest.values()}, 1)
    raise NotRecorded(f"no run or entry {name} is recorded" + "".join(f"; did you mean {c}?" for c in close))

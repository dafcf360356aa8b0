"""An entry's versions, and finding entries, versions and runs by what people call them."""

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass

from harness.common.errors import UsageError
from harness.common.text import printable, some
from harness.model.run import Run
from harness.model.submission import EntryKey
from harness.store.index import Index

# A run's whole id, or the random part that ends it.
_RUN_ID = re.compile(r"(\d{8}T\d{6}-)?[0-9a-f]{8}")
_OF_ENTRY = "task = ? AND author = ? AND submission = ?"
_NUMBERED = re.compile(r"(.+)@([0-9]{1,9})")


@dataclass(frozen=True)
class Version:
    """One source of an entry, with its runs."""

    number: int  # from 1, in the order that they were first recorded
    runs: tuple[Run, ...]

    @property
    def latest(self) -> Run:
        """Its last run, preferring one at the task's own shapes."""
        return ([run for run in self.runs if not run.custom_shape] or [*self.runs])[-1]


@dataclass(frozen=True)
class Found:
    """What a name, a version or a run id stands for."""

    versions: tuple[Version, ...]  # all of the entry's
    run: Run  # the one that was named, else the latest of what was
    whole_entry: bool  # no version or run was named

    @property
    def version(self) -> Version:
        return next(version for version in self.versions if self.run in version.runs)


class NotRecorded(UsageError):
    """No recorded run or entry has this name."""


def versions_of(runs: Iterable[Run]) -> tuple[Version, ...]:
    by_hash: dict[str, list[Run]] = {}
    for run in runs:
        by_hash.setdefault(run.sha256, []).append(run)
    return tuple(Version(number, tuple(own)) for number, own in enumerate(by_hash.values(), 1))


def names_a_version(reference: str) -> bool:
    """Whether this is a run's id or has an `@number`, rather than being a bare name."""
    return bool(_RUN_ID.fullmatch(reference) or _NUMBERED.fullmatch(reference))


def find(index: Index, reference: str, task: str | None, author: str | None) -> Found:
    """Look up a run's id, or `[[task/]author/]name[@number]`."""
    for run in index.runs("id LIKE ?", f"%{reference}") if _RUN_ID.fullmatch(reference) else ():
        return Found(versions_of(index.runs(_OF_ENTRY, *run.row)), run, whole_entry=False)
    entries = [entry for entry in index.entries() if task in (None, entry[0]) and author in (None, entry[1])]
    name, number = reference, None
    if (numbered := _NUMBERED.fullmatch(reference)) and not _named(entries, reference):
        name, number = numbered[1], int(numbered[2])
    runs = index.runs(_OF_ENTRY, *_only(entries, name))
    versions = versions_of(runs)
    if number is None:
        return Found(versions, runs[-1], whole_entry=True)
    if not 1 <= number <= len(versions):
        raise UsageError(f"{name} has no version {number}; its latest is {name}@{len(versions)}")
    return Found(versions, versions[number - 1].latest, whole_entry=False)


def _named(entries: list[EntryKey], name: str) -> list[EntryKey]:
    """The entries that are called just that, else those that the name is short for."""
    name = name.removeprefix("submissions/").removesuffix(".py")
    for call in (lambda e: filter(None, e), lambda e: filter(None, e[1:]), lambda e: e[::2], lambda e: e[2:]):
        if fitting := [entry for entry in entries if "/".join(call(entry)) == name]:
            return fitting
    return []


def _only(entries: list[EntryKey], name: str) -> EntryKey:
    fitting = _named(entries, name)
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        listed = some(["/".join(filter(None, entry)) for entry in fitting])
        raise UsageError(f"{name} could be {listed}; name one, or give --task or --author")
    close = difflib.get_close_matches(name, {entry[2] for entry in entries}, 1)
    raise NotRecorded(f"no run or entry {name} is recorded" + "".join(f"; did you mean {c}?" for c in close))


def last_run(index: Index, task: str | None = None, author: str | None = None) -> Run | None:
    """The run that was recorded last, of this task and author if they are given."""
    newest = (
        "SELECT rowid FROM runs WHERE task = ifnull(?, task) AND author = ifnull(?, author) ORDER BY 1 DESC"
    )
    return next(iter(index.runs(f"rowid = ({newest})", task, author and printable(author))), None)


def last_entry(index: Index) -> EntryKey | None:
    """The entry that was judged last. It is found without parsing a record."""
    return next(
        iter(index.query("SELECT task, author, submission FROM runs ORDER BY rowid DESC LIMIT 1")), None
    )

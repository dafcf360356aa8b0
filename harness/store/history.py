"""An entry's versions, and finding entries, versions and runs by what people call them."""

import difflib
import re
from collections.abc import Callable, Iterable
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
NO_RUN_YET = "no such run is recorded yet; judge an entry with `kernelrank run FILE`"


@dataclass(frozen=True)
class Version:
    """One source of an entry, with its runs."""

    number: int  # from 1, in the order that they were first recorded
    runs: tuple[Run, ...]

    @property
    def latest(self) -> Run:
        """The version's last run at the task's own shapes, or else its last run of any kind."""
        at_own_shapes = [run for run in self.runs if not run.custom_shape]
        return at_own_shapes[-1] if at_own_shapes else self.runs[-1]


@dataclass(frozen=True)
class EntryLookup:
    """The entry, and the run of it, that a name, a version or a run's id stands for."""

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


def find(
    index: Index,
    reference: str,
    task: str | None,
    author: str | None,
    is_shown: Callable[[Run], bool] | None = None,
) -> EntryLookup:
    """Look up a run's id, or `[[task/]author/]name[@number]`, among the runs that `is_shown` allows."""

    def shown_runs(condition: str, *parameters: object) -> list[Run]:
        return [*filter(is_shown, index.runs(condition, *parameters))]

    if _RUN_ID.fullmatch(reference):
        runs_with_id = shown_runs("id LIKE ?", f"%{reference}")
        if runs_with_id:
            run = runs_with_id[0]
            return EntryLookup(versions_of(shown_runs(_OF_ENTRY, *run.row)), run, whole_entry=False)
    entries = [entry for entry in index.entries() if task in (None, entry[0]) and author in (None, entry[1])]
    name = reference
    number = None
    numbered = _NUMBERED.fullmatch(reference)
    if numbered and not _named(entries, reference):  # an entry's own name may end in `@2`
        name = numbered[1]
        number = int(numbered[2])
    runs = shown_runs(_OF_ENTRY, *_only(entries, name))
    if not runs:
        raise NotRecorded(f"no run or entry {name} is recorded")
    versions = versions_of(runs)
    if number is None:
        return EntryLookup(versions, runs[-1], whole_entry=True)
    if not 1 <= number <= len(versions):
        raise UsageError(f"{name} has no version {number}; its latest is {name}@{len(versions)}")
    return EntryLookup(versions, versions[number - 1].latest, whole_entry=False)


def _named(entries: list[EntryKey], name: str) -> list[EntryKey]:
    """The entries that are called just that, else those that the name is short for."""
    name = name.removeprefix("submissions/").removesuffix(".py")
    for spelling in (_full_name, _name_with_author, _name_with_task, _bare_name):
        fitting = [entry for entry in entries if spelling(entry) == name]
        if fitting:
            return fitting
    return []


def _full_name(entry: EntryKey) -> str:
    return "/".join(part for part in entry if part)


def _name_with_author(entry: EntryKey) -> str:
    return "/".join(part for part in entry[1:] if part)


def _name_with_task(entry: EntryKey) -> str:
    task, _, name = entry
    return f"{task}/{name}"


def _bare_name(entry: EntryKey) -> str:
    return entry[2]


def _only(entries: list[EntryKey], name: str) -> EntryKey:
    fitting = _named(entries, name)
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        listed = some([_full_name(entry) for entry in fitting])
        raise UsageError(f"{name} could be {listed}; name one, or give --task or --author")
    close = difflib.get_close_matches(name, {_bare_name(entry) for entry in entries}, 1)
    suggestion = f"; did you mean {close[0]}?" if close else ""
    raise NotRecorded(f"no run or entry {name} is recorded{suggestion}")


def last_run_id(index: Index, task: str | None, author: str | None) -> str:
    """The id of the run that was recorded last, of this task and author if they are given."""
    newest = (
        "SELECT rowid FROM runs WHERE task = ifnull(?, task) AND author = ifnull(?, author) ORDER BY 1 DESC"
    )
    runs = index.runs(f"rowid = ({newest})", task, author and printable(author))
    if not runs:
        raise NotRecorded(NO_RUN_YET)
    return runs[0].id


def last_entry(index: Index) -> EntryKey | None:
    """The entry that was judged last. It is found without parsing a record."""
    entries = index.query("SELECT task, author, submission FROM runs ORDER BY rowid DESC LIMIT 1")
    return entries[0] if entries else None

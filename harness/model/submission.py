"""A submission: one version of an entry as it was read, with the task and the row that it is for."""

import hashlib
import re
from dataclasses import dataclass

from harness.common import clock
from harness.model import bundle
from harness.model.task import Task

USES_TRITON = re.compile(r"^[^#\n]*\b(triton|torch\.compile)\b", re.MULTILINE)
_CUTE_COMPILE = re.compile(r"^[^#\n]*\bcute\.compile\b", re.MULTILINE)
_BUILDER = re.compile(r"^[^#\n]*\bcpp_extension\b", re.MULTILINE)
_NAMED_GPU = re.compile(r"^(?:#|//)!POPCORN[ \t]+gpus?[ \t]+\S", re.MULTILINE | re.IGNORECASE)

# The `task_from` of a submission for which nothing names a task.
BY_DEFAULT = "the default"

# A task, an author and an entry's name; and those with the hash of a source.
EntryKey = tuple[str, str, str]
VersionKey = tuple[str, str, str, str]


@dataclass(frozen=True)
class Submission:
    """One version of an entry, read and ready to judge."""

    name: str
    author: str
    path: str  # relative to the competition; just the file's name if it lies elsewhere
    task: Task
    task_from: str  # which rule chose the task
    source: str  # of all its files; see bundle.py
    problem: str  # why there is no source, if there is none
    submitted_at: str
    folder: str = ""  # where the file lies, perhaps among other people's

    @classmethod
    def of_no_entry(cls, task: Task) -> "Submission":
        """A blank one, for a job that is about a task alone."""
        return cls(task.name, "", "", task, "--task", "", "", clock.now())

    @property
    def row(self) -> EntryKey:
        """The entry that this is a version of."""
        return self.task.name, self.author, self.name

    @property
    def code(self) -> str:
        """The text of all its files, for guessing what it uses."""
        return "\n".join(bundle.split(self.source).values())

    @property
    def sha256(self) -> str:
        return hashlib.sha256(self.source.encode()).hexdigest()

    @property
    def names_its_task(self) -> bool:
        """Whether a flag, a folder or a line chose its task, rather than the default."""
        return not self.task_from.startswith(BY_DEFAULT)

    @property
    def may_build(self) -> bool:
        """A guess at whether it compiles an extension."""
        return bool(_BUILDER.search(self.code))

    @property
    def may_tune(self) -> bool:
        """A guess at whether Triton or the CuTe DSL compiles its kernels, which only its own run can do."""
        return bool(USES_TRITON.search(self.code) or _CUTE_COMPILE.search(self.code))

    @property
    def wants_gpu(self) -> bool:
        """Whether it has a `#!POPCORN gpu` line."""
        return bool(_NAMED_GPU.search(self.source))

"""What the daily verbs, `Judge` and the agents' tools need of a service, here or on a server."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from harness.model.competition import Competition
from harness.model.events import Listener
from harness.model.job import Options
from harness.model.run import Attachments, Run
from harness.model.sandbox_layers import gaps
from harness.model.submission import EntryKey, Submission
from harness.model.tool_call import ToolCall
from harness.ranking.board import Board
from harness.ranking.placing import Placing
from harness.ranking.standing import Standing
from harness.store.history import EntryLookup

# The `task_from` of a submission that was made from a record.
STORED = "its record"


@dataclass(frozen=True)
class Recorded:
    """A finished run, and where it stands. `placing` is None if it is on no board."""

    run: Run
    attachments: Attachments
    placing: Placing | None
    url: str = ""  # of its page, if a server judged it


class Backend(Protocol):
    """`Service` judges and records here. `RemoteService` asks a server to."""

    competition: Competition
    listener: Listener

    @property
    def model(self) -> str:
        """The model of device that is judged on."""

    @property
    def kind(self) -> str:
        """The kind of that device: "cuda" or "cpu"."""

    @property
    def reports_folder(self) -> Path:
        """Where traces and reports are kept on this machine."""

    def judge(
        self,
        submissions: Sequence[Submission],
        options: Options,
        in_order: bool = True,
        command: object | None = None,
    ) -> Iterator[Recorded]:
        """Have submissions judged and recorded."""

    def try_out(self, submissions: Sequence[Submission], options: Options) -> Iterator[Run]:
        """Have submissions judged in any order, and record nothing."""

    def use_tool(self, call: ToolCall, submission: Submission, options: Options) -> Any:
        """Have a judge do something that leaves no record. service/tools.py gives each result its type."""

    def entries(self) -> list[EntryKey]:
        """The entries that have runs on record."""

    def find(self, reference: str | None, task: str | None, author: str | None) -> EntryLookup:
        """Look up a run, a version or an entry; with no reference, the last run. Raises NotRecorded."""

    def recorded(self, run: Run) -> Recorded:
        """A run on record, with what is kept beside it."""

    def standings(self, found: EntryLookup) -> list[Standing]:
        """How each version of an entry has fared."""

    def stored(self, run: Run) -> Submission | None:
        """The version that a run judged; None if its source is lost."""

    def shown_boards(self, top: int | None) -> list[Board]:
        """The boards as they stand. Rows below the first `top` may be left out, but for one's own."""

    def stamp(self) -> object:
        """A value that changes whenever the boards may have."""

    def is_late(self, entry: EntryKey, submitted_at: str) -> bool:
        """Whether a version that was read at this time has missed its deadline."""

    def close(self) -> None: ...


def note_gaps(listener: Listener, sandbox: Sequence[str] | None) -> None:
    """Tell of each layer of the sandbox that a worker lacked."""
    for gap in gaps(sandbox):
        listener(f"Sandbox: {gap}.")

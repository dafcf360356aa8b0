"""What every verb works with: the service, and somewhere to print."""

import json
import shlex
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from harness.common.errors import UsageError
from harness.formats.competition import bundled_root, is_competition
from harness.model.events import Step
from harness.model.job import Devices, Options
from harness.model.sandbox_layers import LAYERS
from harness.ranking.board import Board
from harness.service.backend import Backend
from harness.service.service import Service
from harness.store.store import Store
from harness.submission.find import find_entries
from harness.views.progress import ProgressLine
from harness.views.terminal import make_console, plain

if TYPE_CHECKING:
    from harness.service.remote import RemoteService

_VERBS_OF_NAMED_ENTRIES = ("compare", "profile", "sanitize", "sweep")
_VERBS_THAT_ONLY_LOOK = ("show", "history", "leaderboard", "new")
_SERVERS_CHOICES = (
    *("competition", "ignore_deadline", "device", "ssh", "ray", "model", "jobs", "no_sandbox"),
    *("require_sandbox", "traces"),
)
_MAKE_VARIABLES = {"task": "TASK", "competition": "COMPETITION", "out": "RESULTS"}


class Workspace:
    """One command's service and terminal. It turns `arguments.task` into the name of a task."""

    def __init__(self, arguments: Namespace) -> None:
        given = vars(arguments).get
        self._arguments = arguments
        self._console = make_console()
        self.errors = make_console(stderr=True)
        self._progress = ProgressLine(self.errors)
        self._said: set[str] = set()
        self.json: bool = arguments.json
        self.home: Path = arguments.root or _home_beside(arguments.out)
        named = given("task")
        self.remote: RemoteService | None = None
        self.backend: Backend
        if given("server") is not None:
            self.backend = self.remote = self._open_remote()
        elif given("token"):
            raise UsageError("--token goes with --server")
        else:
            self.backend = self._open_service()
        self.competition = self.backend.competition
        by_path = named if self.competition.external else None
        self._flags = {"task": by_path, "competition": arguments.competition, "out": arguments.out}

    def _open_service(self) -> Service:
        arguments = self._arguments
        given = vars(arguments).get
        devices = Devices(given("device", "auto"), given("ray"), given("model"), given("jobs"), given("ssh"))
        service, arguments.task = Service.open(
            self.home,
            arguments.out or self.home,
            given("task"),
            arguments.competition,
            devices,
            self._on_event,
        )
        service.ignores_deadline = arguments.ignore_deadline
        if arguments.root is None and self.home != Path.cwd():
            service.hidden.append(Path.cwd())
        return service

    def _open_remote(self) -> "RemoteService":
        from harness.service.remote import RemoteService  # httpx is slow to import

        arguments = self._arguments
        given = vars(arguments).get
        for name in _SERVERS_CHOICES:
            if given(name) not in (None, False, "auto"):
                raise UsageError(
                    f"--{name.replace('_', '-')} does not go with --server, which decides that itself"
                )
        out = arguments.out or self.home
        remote = RemoteService(arguments.server, arguments.token, self.home, out, self._on_event)
        if arguments.verb not in _VERBS_THAT_ONLY_LOOK and given("author") not in (None, remote.author):
            raise UsageError(f"on this server your entries are {remote.author}'s; leave out --author")
        return remote

    @property
    def service(self) -> Service:
        """The service on this machine, for what does not work with --server."""
        assert isinstance(self.backend, Service)
        return self.backend

    @property
    def store(self) -> Store:
        return self.service.store

    def prepare_results(self) -> None:
        """Make sure that results can be kept, before any time is spent on getting them."""
        if self.remote is None:
            self.store.create()

    def close(self) -> None:
        self._progress.clear()
        self.backend.close()

    @property
    def console(self) -> Console:
        """Standard output, with the spinner out of its way."""
        self._progress.clear()
        return self._console

    def options(self, mode: str = "leaderboard") -> Options:
        """The options for judging that the flags give. `mode` is for a verb with no --mode."""
        given = vars(self._arguments).get
        return Options(
            mode=given("mode", mode),
            seed=given("seed"),
            shape=given("shape"),
            run_limit_s=given("timeout"),
            build_limit_s=given("build_timeout"),
            sandbox=() if given("no_sandbox") else LAYERS,
            require_sandbox=given("require_sandbox", False),
            is_trusted=self._names_each_entry(),
            emulate=not given("no_emulation"),
            baseline=given("baseline", Options.baseline),
            min_own_share=given("min_own_share"),
            original=given("original", False),
        )

    def find(self, targets: Sequence[str], task: str | None) -> list[Path]:
        """The entry files that `targets` name. Outside a competition, that may be a bundled entry."""
        roots = [self.home] if is_competition(self.home) else [self.home, bundled_root()]
        return find_entries(targets, [root / "submissions" for root in roots], task, self.competition.names)

    def command(self, verb: str, variable: str, value: str) -> str:
        """A command as this user would type it: with `make` if they came through eval.py."""
        flags = {key: shlex.quote(str(given)) for key, given in self._flags.items() if given}
        if verb == "invite":  # a token is for every task
            flags.pop("task", None)
        if self.remote:
            return f"kernelrank {verb} {shlex.quote(value)} --server {shlex.quote(self.remote.address)}"
        if self._arguments.root:
            variables = (f" {_MAKE_VARIABLES[key]}={given}" for key, given in flags.items())
            return f"make {verb} {variable}={shlex.quote(value)}{''.join(variables)}"
        options = (f" --{key} {given}" for key, given in flags.items())
        return f"kernelrank {verb} {shlex.quote(value)}{''.join(options)}"

    def note(self, text: str, once: bool = True) -> None:
        if once and text in self._said:
            return
        self._said.add(text)
        self.errors.print(plain(text, "yellow"), soft_wrap=True)

    def emit(self, item: dict[str, Any]) -> None:
        self._progress.clear()
        print(json.dumps(item), flush=True)

    def boards(self, task: str | None, top: int | None = None) -> list[Board]:
        """The boards to show, with a hint if there are none."""
        if not (self.remote or self.store.folder.is_dir()):
            raise UsageError(f"--out {self.store.folder}: there is no such folder")
        boards = [board for board in self.backend.shown_boards(top) if task in (None, board.task)]
        if not boards:
            if task is not None:
                self.competition.task(task)  # a misspelt name is an error, not an empty board
            self.note("No entry is ranked yet. Judge one with `make eval` or `kernelrank run FILE`.")
        return boards

    def _names_each_entry(self) -> bool:
        """Whether the command names its entries one by one, and not by a folder or by leaving them out."""
        if self._arguments.verb in _VERBS_OF_NAMED_ENTRIES:
            return True
        named = vars(self._arguments).get("entries")
        return isinstance(named, list) and bool(named) and not any(Path(name).is_dir() for name in named)

    def _on_event(self, event: Step | str) -> None:
        if isinstance(event, str):
            self.note(event)
        else:
            self._progress.show(f"{event.subject}: {event.text}")


def _home_beside(out: Path | None) -> Path:
    """The folder whose tasks a command uses: the current one, unless only `out` is a competition."""
    here = Path.cwd()
    if out and is_competition(out) and not is_competition(here):
        return out.absolute()
    return here


def short(path: Path) -> Path:
    """The path from the current folder, if it lies inside that."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path

"""What a `Judge` has open in one process."""

import multiprocessing.util
import os
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from harness.api.notes import warn
from harness.common.errors import UsageError
from harness.formats.competition import bundled_root, is_competition
from harness.formats.kernelbench import problem_files
from harness.model.job import Devices
from harness.model.run import Run
from harness.service.calls import Calls
from harness.service.remote import RemoteService
from harness.service.remote_calls import RemoteCalls
from harness.service.service import Service
from harness.store.scratch import ScratchStores


@dataclass(frozen=True)
class Opening:
    """All that is needed to open the same judge in another process."""

    token: str  # tells it from other judges that were opened alike
    task: str | None
    devices: Devices
    competition: Path | None
    out: Path | None
    server: str | None = None
    server_token: str | None = field(default=None, repr=False)


class RemoteSession:
    """A server, and the threads that follow calls there."""

    def __init__(self, opening: Opening) -> None:
        assert opening.server is not None
        self._service = RemoteService(opening.server, opening.server_token, Path.cwd(), Path.cwd(), warn)
        self.competition = self._service.competition
        self.task = opening.task and self.competition.task(opening.task).name
        self.device = self._service.model
        self.device_kind = self._service.kind
        self.calls = RemoteCalls(self._service)

    def log(self, run: Run) -> str:
        self.calls.require_open()
        return self._service.recorded(run).attachments.log

    def close(self) -> None:
        self.calls.close()
        self._service.close()


class LocalSession:
    """A service with its judges started, and the thread that drives it."""

    def __init__(self, opening: Opening) -> None:
        given = opening.competition or bundled_root()
        is_problem_set = given.is_file() or problem_files(given)
        if not (is_problem_set or is_competition(given)):
            needs = "task.py, reference.py and tasks/, or KernelBench problems"
            raise UsageError(f"{given} is not a competition: it needs {needs}")
        problem_set = None if is_competition(given) else given
        home = given.parent if problem_set else given
        with ExitStack() as cleanup:
            folder = opening.out or Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
            service, name = Service.open(home, folder, opening.task, problem_set, opening.devices, warn)
            cleanup.callback(service.close)
            self.competition = service.competition
            self.task = name and self.competition.task(name).name
            service.keeps_csv = opening.out is not None
            service.open_queue()  # now, so that it lies in no scratch store that will be dropped
            self._store = service.store
            self._scratch = ScratchStores(folder) if opening.out is None else None
            self.device = service.executor.model
            self.device_kind = service.executor.kind
            self.calls = Calls(service, self._scratch)
            cleanup.callback(self.calls.close)
            self._cleanup = cleanup.pop_all()

    def log(self, run: Run) -> str:
        self.calls.require_open()
        stores = [*self._scratch.stores] if self._scratch else [self._store]
        return "".join(store.attachments(run).log for store in stores)

    def close(self) -> None:
        self._cleanup.close()


Session = LocalSession | RemoteSession
# By process and token. A judge may be sent to a worker with each piece of work, and is opened there once.
_sessions: dict[tuple[int, str], Session] = {}
# By process, since a fork may copy one that is held.
_locks: dict[int, "threading.RLock"] = {}


def session_of(opening: Opening, require_open: Callable[[], None]) -> Session:
    """This process's session of a judge, which is opened if there is none."""
    key = os.getpid(), opening.token
    with _locks.setdefault(os.getpid(), threading.RLock()):
        require_open()
        if key not in _sessions:
            _sessions[key] = LocalSession(opening) if opening.server is None else RemoteSession(opening)
            # Unlike atexit, this also runs as one of multiprocessing's workers ends.
            multiprocessing.util.Finalize(None, close_session, (opening,), exitpriority=0)
        return _sessions[key]


def close_session(opening: Opening) -> None:
    with _locks.setdefault(os.getpid(), threading.RLock()):
        session = _sessions.pop((os.getpid(), opening.token), None)
    if session:
        session.close()

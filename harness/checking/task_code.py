"""A task's own modules, as the judge runs them."""

import gc
import hashlib
import importlib
import re
import sys
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import FrameType, ModuleType

from harness.builds.activity import stack_of
from harness.builds.cache import cache_root
from harness.checking.torch_settings import swap_settings
from harness.common.files import replace
from harness.launch.staging import with_utils
from harness.model.task import Task

# A task's modules may hold a model on the GPU, so only those of the last tasks are kept.
_MOST_LOADED = 2
_loaded: dict[str, "TaskCode"] = {}


class TaskCode:
    """A task's modules, imported in the judge.

    Every task has a `reference`, so they are in `sys.modules` only while this is `active`.
    """

    def __init__(self, files: Mapping[str, bytes], folder: Path) -> None:
        self._folder = str(folder)
        self.digest = folder.name
        self._names = {Path(name).parts[0].removesuffix(".py") for name in files}
        self._modules: dict[str, ModuleType] = {}
        self._settings: dict[str, object] = {}
        for name, content in files.items():
            replace(folder / name, content)
        importlib.invalidate_caches()
        # A judge that this code hangs for good leaves its stack here, for the one that replaces it.
        self.stack_file = (folder / "hung.txt").open("a+")
        weakref.finalize(self, self.stack_file.close)
        self.stack_file.seek(0)
        self.hung_at = self.line_in(self.stack_file.read())
        self.stack_file.truncate(0)

    @staticmethod
    def of(task: Task) -> "TaskCode":
        """The task's code, which is imported only once for a series of its runs."""
        files = with_utils(task.files)
        digest = hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()[:32]
        code = _loaded.pop(digest) if digest in _loaded else TaskCode(files, cache_root() / "tasks" / digest)
        _loaded[digest] = code  # as the newest
        if len(_loaded) > _MOST_LOADED:
            del _loaded[next(iter(_loaded))]
            gc.collect()  # a module and its functions refer to each other
        return code

    @property
    def validation_folder(self) -> Path:
        """Where the cache keeps what has been found out about this code."""
        return cache_root() / "validated" / self.digest

    def frames_in(self, frame: FrameType | None) -> list[FrameType]:
        """The frames of the task's code in a stack, and those of what it called."""
        stack = [*stack_of(frame)]
        own = [at for at, it in enumerate(stack) if it.f_code.co_filename.startswith(self._folder)]
        return stack[: own[-1] + 1] if own else stack[:0]

    def line_in(self, stack: str) -> str:
        """Name the first line of the task's own that a printed stack has, as in `reference.py, line 3`."""
        found = re.search(rf'File "{re.escape(self._folder)}/([^"]+)", line (\d+)', stack)
        return f"{found[1]}, line {found[2]}" if found else ""

    @contextmanager
    def active(self) -> Iterator[None]:
        """Run the task's code: with its own modules and torch settings, and printing on standard error."""
        displaced = self._swap(self._modules)
        settings = swap_settings(self._settings)
        sys.path.insert(0, self._folder)
        try:
            with redirect_stdout(sys.stderr):  # standard output may be JSON
                yield
        finally:
            sys.path.remove(self._folder)
            self._modules = self._swap(displaced)
            self._settings = swap_settings(settings)

    def _swap(self, modules: Mapping[str, ModuleType]) -> dict[str, ModuleType]:
        before = {name: sys.modules.pop(name) for name in self._names if name in sys.modules}
        sys.modules.update(modules)
        return before

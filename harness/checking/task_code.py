"""A task's own modules, as the judge runs them."""

import hashlib
import importlib
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from types import ModuleType

from harness.builds.cache import cache_root
from harness.checking.torch_settings import swap_settings
from harness.files import replace
from harness.launch.staging import with_utils
from harness.model.task import Task

_loaded: dict[str, "TaskCode"] = {}


class TaskCode:
    """A task's modules, imported in the judge.

    Every task has a `reference`, so they are in `sys.modules` only while this is `active`.
    """

    def __init__(self, files: Mapping[str, bytes], folder: Path) -> None:
        self._folder = str(folder)
        self._names = {Path(name).parts[0].removesuffix(".py") for name in files}
        self._modules: dict[str, ModuleType] = {}
        self._settings: dict[str, object] = {}
        for name, content in files.items():
            replace(folder / name, content)
        importlib.invalidate_caches()

    @staticmethod
    def of(task: Task) -> "TaskCode":
        """The task's code, which is imported only once in a process."""
        files = with_utils(task.files)
        digest = hashlib.sha256(repr(sorted(files.items())).encode()).hexdigest()[:32]
        if digest not in _loaded:
            _loaded[digest] = TaskCode(files, cache_root() / "tasks" / digest)
        return _loaded[digest]

    def module(self, name: str) -> ModuleType:
        try:
            with self.active():
                return importlib.import_module(name)
        except (Exception, SystemExit) as error:
            raise ImportError(f"{name}.py did not import: {type(error).__name__}: {error}") from None

    @contextmanager
    def active(self) -> Iterator[None]:
        """Run the task's code: with its own modules and torch settings, and printing on standard error."""
        displaced, settings = self._swap(self._modules), swap_settings(self._settings)
        sys.path.insert(0, self._folder)
        try:
            with redirect_stdout(sys.stderr):  # standard output may be JSON
                yield
        finally:
            sys.path.remove(self._folder)
            self._modules, self._settings = self._swap(displaced), swap_settings(settings)

    def _swap(self, modules: Mapping[str, ModuleType]) -> dict[str, ModuleType]:
        before = {name: sys.modules.pop(name) for name in self._names if name in sys.modules}
        sys.modules.update(modules)
        return before

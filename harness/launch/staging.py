"""An entry's own folder: its build cache, which is kept, and the stage, where it runs."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path

from harness.builds import cache
from harness.common.locks import Progress
from harness.model.cause import Cause
from harness.model.submission import Submission
from harness.model.verdict import Failure, Verdict

_CACHE_VARIABLES = {
    "TRITON_CACHE_DIR": "triton",
    "TORCHINDUCTOR_CACHE_DIR": "inductor",
    "CUDA_CACHE_PATH": "driver",
    "HOME": "home",  # where other compilers keep their caches
}


class EntryFolder:
    """The only place where one entry may write."""

    def __init__(self, submission: Submission, compile_only: bool = False) -> None:
        """Name the folder. With `compile_only`, only builds are kept: the rest was made with no GPU."""
        self._submission = submission
        self.compile_only = compile_only
        identity = json.dumps(submission.row)
        # Plain letters only: torch does not quote paths in its build files.
        readable = re.sub(r"[^A-Za-z0-9]+", "_", submission.name)[:16]
        self._root = cache.cache_root() / f"{readable}-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
        self.artefacts = self._root / "artefacts"
        self.stage = self._root / "stage"
        self.build = (self.stage if compile_only else self._root) / "build"

    @contextmanager
    def in_use(self, progress: Progress) -> Iterator[None]:
        """Lock the folder and lay the stage. Afterwards, tidy up and keep the cache within its limit."""
        limit_bytes = cache.limit_bytes()
        try:
            with cache.folder_lock(self._root, progress):
                try:
                    self.lay_stage()
                    yield
                finally:
                    with suppress(OSError):  # tidying up must not cost a result
                        cache.remove(self.stage)
                        cache.note_use(self._root)
        finally:
            with suppress(OSError):
                cache.trim(limit_bytes)

    def lay_stage(self) -> None:
        """Empty the folder that the entry runs in, and write the entry and its task's files there."""
        task = self._submission.task
        entry = {"submission.py": self._submission.source.encode()}
        try:
            cache.remove(self.stage)
            for folder in (self.stage / "tmp", self.build / "home", self.artefacts, cache.bindings_folder()):
                folder.mkdir(parents=True, exist_ok=True)
            for name, content in (with_utils(task.format.staged_files(task)) | entry).items():
                (self.stage / name).parent.mkdir(parents=True, exist_ok=True)
                (self.stage / name).write_bytes(content)
        except OSError as error:
            problem = f"cannot write to the build cache, {cache.cache_root()}: {error.strerror}"
            raise Failure(Verdict.HARNESS_ERROR, problem, Cause.MACHINE) from None

    def environment(self) -> dict[str, str]:
        """The variables that point compilers and temporary files at this folder."""
        caches = {variable: str(self.build / name) for variable, name in _CACHE_VARIABLES.items()}
        return caches | {
            "TMPDIR": str(self.stage / "tmp"),
            "TORCH_EXTENSIONS_DIR": str(self.stage / "extensions"),
        }

    def without_paths(self, text: str) -> str:
        """Make `text` name the entry's own file where it names our copy."""
        text = text.replace(str(self.stage / "submission.py"), Path(self._submission.path).name)
        return text.replace(f"{self.stage}/", "").replace(f"{self._root}/", "")


def with_utils(task_files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Add our `utils` module, which entries may import, unless the task has its own."""
    return {"utils.py": files("harness.formats").joinpath("staged_utils.py").read_bytes(), **task_files}

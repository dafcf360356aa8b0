"""An entry's own folder: a build cache that is kept, and a stage that is laid afresh for each run."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from pathlib import Path

from harness.builds import cache
from harness.locks import Progress
from harness.model.submission import Submission
from harness.model.task import Task

_CACHE_VARIABLES = {
    "TRITON_CACHE_DIR": "triton",
    "TORCHINDUCTOR_CACHE_DIR": "inductor",
    "CUDA_CACHE_PATH": "driver",
    "HOME": "home",  # where other compilers keep their caches
}


class EntryFolder:
    def __init__(self, submission: Submission, rehearsal: bool = False) -> None:
        """Of a rehearsal only the builds are kept: whatever else it worked out, it did with no GPU."""
        self._submission = submission
        identity = json.dumps(submission.row)
        # Plain letters only: torch does not quote paths in its build files.
        readable = re.sub(r"[^A-Za-z0-9]+", "_", submission.name)[:16]
        self._root = cache.cache_root() / f"{readable}-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
        self.artefacts = self._root / "artefacts"
        self.stage = self._root / "stage"
        self.build = (self.stage if rehearsal else self._root) / "build"

    @contextmanager
    def in_use(self, progress: Progress) -> Iterator[None]:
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
        cache.remove(self.stage)
        (self.stage / "tmp").mkdir(parents=True)
        (self.build / "home").mkdir(parents=True, exist_ok=True)
        self.artefacts.mkdir(exist_ok=True)
        entry = {"submission.py": self._submission.source.encode()}
        for name, content in (task_files(self._submission.task) | entry).items():
            (self.stage / name).parent.mkdir(parents=True, exist_ok=True)
            (self.stage / name).write_bytes(content)

    def environment(self) -> dict[str, str]:
        caches = {variable: str(self.build / name) for variable, name in _CACHE_VARIABLES.items()}
        return caches | {
            "TMPDIR": str(self.stage / "tmp"),
            "TORCH_EXTENSIONS_DIR": str(self.stage / "extensions"),
        }

    def without_paths(self, text: str) -> str:
        """`text` naming the entry's own file where it named our copy."""
        text = text.replace(str(self.stage / "submission.py"), Path(self._submission.path).name)
        return text.replace(f"{self.stage}/", "").replace(f"{self._root}/", "")


def task_files(task: Task) -> dict[str, bytes]:
    """What lies beside an entry, with the names that entries import bound to this task."""
    staged = {"utils.py": files("harness.formats").joinpath("staged_utils.py").read_bytes(), **task.files}
    if task.foreign:
        return staged
    aliases = "".join(f"{alias} = {name}\n" for alias, name in task.aliases.items())
    tolerances = f"rtol={task.tolerance.rtol}, atol={task.tolerance.atol}"
    bindings = (
        f"from task import {task.generator} as generate_input\n"
        "from utils import make_match_reference\n"
        f"ref_kernel = {task.reference}\n"
        f"check_implementation = make_match_reference(ref_kernel, {tolerances})\n"
    )
    added = {"task.py": aliases, "reference.py": bindings}
    return staged | {name: staged[name] + f"\n{text}".encode() for name, text in added.items()}

"""An entry's own folder: a build cache that is kept, and a stage that is laid afresh for each run."""

import hashlib
import json
import os
import re
import shutil
from importlib.resources import files
from pathlib import Path

from harness.competition.task import Task
from harness.judge.locks import Lock, Progress
from harness.submission.submission import Submission

_CACHE_VARIABLES = {
    "TORCH_EXTENSIONS_DIR": "extensions",
    "TRITON_CACHE_DIR": "triton",
    "TORCHINDUCTOR_CACHE_DIR": "inductor",
    "CUDA_CACHE_PATH": "driver",
    "HOME": "home",  # where other compilers keep their caches
}


def cache_root() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kernelrank"
    return Path(os.environ.get("KERNELRANK_CACHE") or default).resolve()


class EntryFolder:
    def __init__(self, submission: Submission) -> None:
        self._submission = submission
        identity = json.dumps(submission.row)
        # Plain letters only: torch does not quote paths in its build files.
        readable = re.sub(r"[^A-Za-z0-9]+", "_", submission.name)[:16]
        self._root = cache_root() / f"{readable}-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
        self.build = self._root / "build"
        self.stage = self._root / "stage"

    def lock(self, progress: Progress) -> Lock:
        self._root.mkdir(parents=True, exist_ok=True)
        return Lock(self._root / "lock", "waiting for another run of this entry", progress)

    def prepare(self) -> None:
        """Call with the lock held."""
        _remove(self.stage)
        self.stage.mkdir()
        (self.stage / "tmp").mkdir()
        (self.build / "home").mkdir(parents=True, exist_ok=True)
        # torch waits for ever on the marker that a killed build leaves.
        for marker in self.build.glob("extensions/*/lock"):
            if marker.resolve() == marker:  # the entry could have left a link to any other folder
                marker.unlink()
        for name, text in (
            _task_modules(self._submission.task) | {"submission": self._submission.source}
        ).items():
            (self.stage / f"{name}.py").write_text(text, encoding="utf-8")

    def environment(self) -> dict[str, str]:
        caches = {variable: str(self.build / name) for variable, name in _CACHE_VARIABLES.items()}
        return caches | {"TMPDIR": str(self.stage / "tmp")}

    def without_paths(self, text: str) -> str:
        """`text` naming the entry's own file where it named our copy."""
        text = text.replace(str(self.stage / "submission.py"), Path(self._submission.path).name)
        return text.replace(f"{self.stage}/", "").replace(f"{self._root}/", "")


def _remove(folder: Path) -> None:
    """Whatever modes the entry gave to what is inside."""
    if not folder.exists():
        return
    folder.chmod(0o700)
    for parent, folders, _ in os.walk(folder):
        for path in (Path(parent, name) for name in folders):
            if not path.is_symlink():
                path.chmod(0o700)
    shutil.rmtree(folder)


def _task_modules(task: Task) -> dict[str, str]:
    """`task`, `reference` and `utils`, with the names that entries import bound to this task."""
    aliases = "".join(f"{alias} = {name}\n" for alias, name in task.aliases.items())
    tolerances = f"rtol={task.tolerance.rtol}, atol={task.tolerance.atol}"
    bindings = (
        f"from task import {task.generator} as generate_input\n"
        "from utils import make_match_reference\n"
        f"ref_kernel = {task.reference}\n"
        f"check_implementation = make_match_reference(ref_kernel, {tolerances})\n"
    )
    return {
        "task": f"{(task.root / 'task.py').read_text(encoding='utf-8')}\n{aliases}",
        "reference": f"{(task.root / 'reference.py').read_text(encoding='utf-8')}\n{bindings}",
        "utils": files("harness.worker").joinpath("staged_utils.py").read_text(encoding="utf-8"),
    }

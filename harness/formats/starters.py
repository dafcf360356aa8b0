"""The entries that `new` writes: `starters/<language>.py`, and after it `starters/<task>.py`.

A starter that is for one task alone is the whole of `starters/<task>.<language>.py`.
"""

import glob
from importlib.resources import files

from harness.common.errors import UsageError
from harness.model.task import Task

LANGUAGES = ("pytorch", "triton", "cuda")


def starters(task: Task) -> dict[str, str]:
    """The task's starters, by language. Where it has none, it gets one that calls its reference."""
    found = {}
    if task.format.entry_loader == "custom_kernel":
        generic = files("harness.formats") / "generic_starters"
        found = {language: (generic / f"{language}.txt").read_text("utf-8") for language in LANGUAGES}
    if task.templates:
        for language, text in task.templates.items():
            found["pytorch" if language == "python" else language] = text
        return found
    folder = task.root / "starters"
    for language in LANGUAGES:
        parts = [folder / f"{language}.py", folder / f"{task.name}.py"]
        if all(part.is_file() for part in parts):
            found[language] = "\n\n".join(part.read_text("utf-8", "replace") for part in parts)
    for whole in sorted(folder.glob(f"{glob.escape(task.name)}.*.py")):
        language = whole.suffixes[-2].removeprefix(".")
        found[language] = whole.read_text("utf-8", "replace")
    return found


def starter(task: Task, language: str) -> str:
    """The text of one starter, with a line that names its task."""
    known = starters(task)
    if language not in known:
        raise UsageError(f"{task.name} has no starter in {language!r}; it has {', '.join(known)}")
    text = known[language]
    if text.startswith("#!POPCORN leaderboard"):
        return text
    return f"#!POPCORN leaderboard {task.name}\n{text}"

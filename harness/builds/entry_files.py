"""The files of the entry that a worker holds, and the line of them that generated source came from."""

import importlib
from collections.abc import Callable, Sequence
from pathlib import Path

from harness.builds.lines import entry_line
from harness.model import bundle

_Matcher = Callable[[Sequence[str], int, Sequence[str]], int | None]


class EntryFiles:
    """An entry's main file and helper files, in the current folder."""

    def __init__(self) -> None:
        self.folder = Path.cwd()
        self.texts = bundle.split(Path(bundle.MAIN).read_text(encoding="utf-8"))

    @property
    def code(self) -> str:
        return "\n".join(self.texts.values())

    @property
    def hidden_build_inputs(self) -> list[str]:
        """What a build can depend on, though no compiler lists it among the files that it read.

        A new header can take the place of another, and an assembler can embed any file.
        """
        others = {name: text for name, text in self.texts.items() if not name.endswith(".py")}
        return [*others, *(others.values() if "incbin" in self.code else ())]

    def write_helpers(self) -> None:
        """Put each helper in its place. Any earlier, it could be imported while the worker is trusted."""
        for name, text in self.texts.items():
            if name != bundle.MAIN:
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (self.folder / name).write_text(text, encoding="utf-8")
        importlib.invalidate_caches()

    def locate(self, generated: str, number: int, match: _Matcher = entry_line) -> tuple[str, int] | None:
        """The file and the line that became line `number` of `generated`."""
        line = match(generated.split("\n"), number, self.code.split("\n")) or 0
        for name, text in self.texts.items():
            line_count = text.count("\n") + 1
            if 0 < line <= line_count:
                return name, line
            line -= line_count
        return None

    def label(self, generated: str, number: int, match: _Matcher = entry_line) -> str | None:
        """What `locate` finds, written as `path:line`. The judge shortens the path to the author's own."""
        found = self.locate(generated, number, match)
        if found is None:
            return None
        name, line = found
        return f"{self.folder / name}:{line}"

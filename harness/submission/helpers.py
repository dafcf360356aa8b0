"""Finding the files that an entry uses: the modules that it imports, and the sources that it names."""

import ast
import functools
import glob
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from harness.model import bundle
from harness.submission.python_text import defines_entry, tree_of
from harness.submission.source import SIZE_LIMIT_BYTES, Unreadable, read_text

NATIVE_SUFFIXES = {".cu", ".cuh", ".h", ".hpp", ".c", ".cc", ".cpp", ".inc", ".inl", ".ptx"}
MOST_FILES = 200
# `watch` asks of every file many times a second, so answers are kept for this many.
_CACHE_SIZE = 8192
_NAMED_SUFFIXES = NATIVE_SUFFIXES | {
    ".json",
    ".txt",
    ".csv",
    ".tsv",
    ".yaml",
    ".yml",
    ".toml",
    ".cfg",
    ".ini",
}
_INCLUDE = re.compile(r'#[ \t]*include[ \t]*["<]([^">\n]+)')
# A string that may be a path, a glob or an include flag.
_PATH_LIKE = re.compile(r"\A(?:-I)?([\w ./*+-]{1,200})\Z")
_IMPORTS_ENTRY = re.compile(r"^[ \t]*(from|import) submission\b", re.MULTILINE)


class Helpers:
    """Follows one entry's imports, includes and file names, within its own folder."""

    def __init__(self, main: Path, provided: Collection[str] = (), owns_folder: bool = False) -> None:
        """`provided` names the task's files. An entry that `owns_folder` may use the other entries there."""
        self._main = main
        self._folder = main.parent
        self._provided = provided
        self._owns_folder = owns_folder
        self._named_folders: set[Path] = set()  # such as one on the include path
        self.texts: dict[str, str] = {}

    def collect(self, source: str) -> dict[str, str]:
        """Read each file that `source` leads to, and return them by name. Raises Unreadable."""
        if self._is_alone():  # as an upload is; following its source would take a fifth of the request
            return self.texts
        waiting = [(self._main, source)]
        while waiting:
            for file in self._used_by(*waiting.pop()):
                name = file.relative_to(self._folder).as_posix()
                if name not in self.texts and self._is_helper(file, name):
                    self.texts[name] = ""  # so that one which cannot be read is still watched
                    self.texts[name] = self._read(file, name)
                    waiting.append((file, self.texts[name]))
        return self.texts

    def read_if_there(self, name: str) -> str | None:
        """The text of one file in the entry's folder, or None if it has no such file. Raises Unreadable."""
        file = self._folder / name
        return self._read(file, name) if os.path.isfile(file) else None

    def _is_alone(self) -> bool:
        """Whether the main file is known to be all that its folder holds."""
        with suppress(OSError), os.scandir(self._folder) as found:
            return all(file.name == self._main.name for file in found)
        return False

    def _used_by(self, file: Path, text: str) -> Iterator[Path]:
        # CUTLASS's headers are ours to supply, and far over the limit.
        names = [name for name in _INCLUDE.findall(text) if not name.startswith(("cutlass/", "cute/"))]
        if file == self._main or file.suffix == ".py":
            modules, strings = _imports_and_strings(text)
            names += strings
            for level, module in modules:
                yield from self._module_files(self._import_root(file, level), module)
            named_paths = self._paths(strings, {file.parent, self._folder})
            self._named_folders.update(filter(os.path.isdir, named_paths))
        sources = [name for name in names if os.path.splitext(name)[1] in _NAMED_SUFFIXES]
        for path in self._paths(sources, {file.parent, self._folder, *self._named_folders}):
            pattern = os.path.join(glob.escape(str(self._folder)), path.relative_to(self._folder))
            for match in sorted(glob.glob(pattern)):
                if os.path.isfile(match):
                    yield Path(match)

    def _import_root(self, file: Path, level: int) -> Path:
        """The folder that an import in `file` starts from, if it has `level` leading dots."""
        if level == 0:
            return self._folder
        return file.parents[min(level, len(file.parents)) - 1]

    def _paths(self, names: Iterable[str], bases: Collection[Path]) -> list[Path]:
        """Join each name to each base, and keep the paths that lie in the entry's folder."""
        # A name may begin with a slash, as in `here + "/kernel.cu"`.
        paths = {Path(os.path.normpath(base / name.lstrip("/"))) for name in names for base in bases}
        return sorted(path for path in paths if path.is_relative_to(self._folder))

    def _module_files(self, folder: Path, module: str) -> Iterator[Path]:
        """The files that an import runs: each package's `__init__.py`, and then the module."""
        for part in module.split("."):
            files = (folder / f"{part}.py", folder / part / "__init__.py")
            yield from (file for file in files if os.path.isfile(file) and file.is_relative_to(self._folder))
            folder /= part

    def _is_helper(self, file: Path, name: str) -> bool:
        if file == self._main or name in (*self._provided, bundle.MAIN):
            return False
        if name == "utils.py" and "def make_match_reference" in _text_of(file):
            return False  # GPU MODE's, for which ours stands in
        return self._owns_folder or not self._belongs_to_other_entry(file)

    def _belongs_to_other_entry(self, file: Path) -> bool:
        """Whether a file is an entry itself, or lies in a folder below this one that has entries."""
        below = self._folder / file.relative_to(self._folder).parts[0]
        if below.is_dir():
            return any(is_entry(other) for other in below.rglob("*.py"))
        return is_entry(file)

    def _read(self, file: Path, name: str) -> str:
        if not file.resolve().is_relative_to(self._folder.resolve()):
            raise Unreadable(f"{name} is a link that leaves the entry's folder")
        try:
            text = read_text(file)
        except Unreadable as error:
            raise Unreadable(f"{name}: {error}") from None
        require_within_limits({**self.texts, name: text})
        return text


def require_within_limits(helpers: Mapping[str, str]) -> None:
    """Raise Unreadable if these files are too many or too large, or if one has an unsafe name."""
    if len(helpers) > MOST_FILES or sum(map(len, helpers.values())) > SIZE_LIMIT_BYTES:
        raise Unreadable(f"its files are over the limit of {MOST_FILES} files or 1 MB in all")
    for name in helpers:
        if not bundle.is_helper_name(name):
            raise Unreadable(
                f"{name!r} cannot name a helper file; use a relative path of letters, digits and ._-"
            )


def is_entry(file: Path) -> bool:
    """Whether a file defines a kernel of its own, rather than trying out that of submission.py."""
    return _defines_kernel(_text_of(file), file.name == bundle.MAIN)


def is_solution(file: Path) -> bool:
    """Whether a file seems to be a solution of SOL-ExecBench or flashinfer-trace, and not other JSON."""
    return file.suffix.lower() == ".json" and all(
        key in _text_of(file) for key in ('"entry_point"', '"sources"')
    )


@functools.lru_cache(_CACHE_SIZE)
def _defines_kernel(text: str, is_main: bool) -> bool:
    return defines_entry(text) and (is_main or not _IMPORTS_ENTRY.search(text))


def owns_folder(entry: Path, tasks: Collection[str]) -> bool:
    """Whether all in an entry's folder is its author's: it is a submission.py, and not among everyone's."""
    return entry.name == bundle.MAIN and not is_shared_folder(entry.parent, tasks)


def is_shared_folder(folder: Path, tasks: Collection[str]) -> bool:
    """Whether a folder is for everyone's entries: it is `submissions`, or is named after a task."""
    return folder.name == "submissions" or folder.name in tasks


def helper_files(entry: Path, tasks: Collection[str]) -> list[Path]:
    """The files that an entry uses, as far as they can be read."""
    owns = owns_folder(entry, tasks)
    text = _text_of(entry)
    with suppress(OSError):
        if _has_helpers(entry, text, owns, entry.parent.stat().st_mtime_ns):
            return _helper_files(entry, text, owns)
    return []


@functools.lru_cache(_CACHE_SIZE)
def _has_helpers(entry: Path, text: str, owns: bool, folder_changed_ns: int) -> bool:
    """Whether an entry uses any file. A new file in its folder changes `folder_changed_ns`."""
    return bool(_helper_files(entry, text, owns))


def _helper_files(entry: Path, text: str, owns: bool) -> list[Path]:
    helpers = Helpers(entry, owns_folder=owns)
    with suppress(Unreadable):
        helpers.collect(text)
    return [entry.parent / name for name in helpers.texts]


def forget_files() -> None:
    """Drop the texts that are kept for `watch`. A server reads each file once, and would only grow."""
    for cached in (_defines_kernel, _has_helpers, _cached_text, _imports_and_strings):
        cached.cache_clear()


def _text_of(file: Path) -> str:
    """Return a file's text, or "" if it cannot be read as text."""
    try:
        status = file.stat()
    except OSError:
        return ""
    return _cached_text(file, status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@functools.lru_cache(_CACHE_SIZE)
def _cached_text(file: Path, *signature: int) -> str:
    """Read a file. `signature` is only for the cache, and changes when the file does."""
    with suppress(Unreadable):
        return read_text(file)
    return ""


@functools.lru_cache(_CACHE_SIZE)
def _imports_and_strings(text: str) -> tuple[list[tuple[int, str]], list[str]]:
    """The modules that Python source imports, each with its count of leading dots; and its short strings."""
    tree = tree_of(text)
    if tree is None:
        return [], []  # importing it will report the error
    modules = []
    strings = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            prefix = f"{node.module}." if node.module else ""
            modules += [(node.level, prefix + alias.name) for alias in node.names]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            strings += _PATH_LIKE.findall(node.value)
    return modules, strings

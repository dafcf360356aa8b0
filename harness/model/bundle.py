"""An entry of several files as one text: its main file, and then each helper file in comments.

So a version has one source and one hash however many files it has, and that source is still an entry.
"""

import re
from collections.abc import Mapping

MAIN = "submission.py"
_HEADER, _MARGIN = "#!kernelrank file ", "#|"
# A relative path that stays in its folder, with nothing in it that a terminal or a compiler would act on.
_NAME = re.compile(r"(?!(.*/)?\.\.?(/|$))[\w .+@=,()-]{1,100}(/[\w .+@=,()-]{1,100}){0,8}")


def is_helper_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name)) and name != MAIN


def join(main: str, helpers: Mapping[str, str]) -> str:
    """Join an entry's files into one source. With no helpers, that is its main file as it stands."""
    lines = [main]
    for name in sorted(helpers):
        lines.append(_HEADER + name)
        lines += [_MARGIN + line for line in helpers[name].split("\n")]
    return "\n".join(lines)


def split(source: str) -> dict[str, str]:
    """Split a source into its files by name, with MAIN first. A malformed source is all main file."""
    main, *parts = source.split(f"\n{_HEADER}")
    files = {MAIN: main}
    for part in parts:
        name, *lines = part.rstrip("\n").split("\n")
        is_well_formed = is_helper_name(name) and all(line.startswith(_MARGIN) for line in lines)
        if not is_well_formed:
            return {MAIN: source}
        files[name] = "\n".join(line.removeprefix(_MARGIN) for line in lines)
    return files

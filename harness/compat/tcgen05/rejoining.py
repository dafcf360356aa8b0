"""Keeps a warp's lanes together after a branch in which one of them issues the tensor cores' work.

On a B200 that lane is done at once, and the others wait for it. Here it waits inside the runtime, and the GPU
then lets the others go on without it. They could release a stage, say, that its MMA has yet to read.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from harness.compat.instructions import block
from harness.compat.tcgen05.calls import note_active_lanes

_BRANCH = re.compile(r"(?P<guard>@\s*!?\s*[\w%$]+\s+)?(?<![\w%$.])bra(?:\.uni)?\s+(?P<target>[\w$]+)\s*;")
_LABEL = re.compile(r"(?<![\w%$.:])([\w$]+):(?!:)")
_ISSUES_WORK = re.compile(r"tcgen05\.(mma|cp|shift|commit)|cp(\.reduce)?\.async\.bulk|mbarrier\.arrive")
# Lanes must not wait for one that may itself wait for them, or that may never come.
_WAITS_OR_LEAVES = re.compile(
    r"(?<![\w%$.])(mbarrier\.(try|test)_wait|bar(rier)?\.(?!warp)"
    r"|tcgen05\.(alloc|ld|st)\b|(ret|exit|call|brx)\b)"
)


class _Region(NamedTuple):
    """The code that a branch skips, which is entered only at its start and left only at its end."""

    branch: re.Match[str]
    end: int  # the offset of the label that the branch goes to

    @property
    def lanes(self) -> str:
        return f"__kr_lanes{self.branch.start()}"

    @property
    def label(self) -> str:
        return f"__kr_rejoin{self.branch.start()}"


def issues_work(code: str) -> bool:
    """Whether some PTX has an instruction that a B200 only starts, and that takes the runtime a while."""
    return _ISSUES_WORK.search(code) is not None


def with_rejoining(body: str) -> str:
    """Have the lanes that come to each such branch of a function wait for one another at its end."""
    branches = list(_BRANCH.finditer(body))
    inner_first = list(_regions(body, branches))[::-1]
    edits = []  # the start and the end of some text, and what takes its place
    for region in inner_first:
        start = region.branch.start()
        edits.append((start, start, f"{block(note_active_lanes(region.lanes))} "))
        edits.append((region.end, region.end, f"{region.label}: bar.warp.sync {region.lanes}; "))
    for branch in branches:
        for region in inner_first:
            is_inside = region.branch.start() <= branch.start() < region.end
            if is_inside and branch["target"] == region.branch["target"]:
                edits.append((*branch.span("target"), region.label))
                break

    pieces = [f".reg .b32 {region.lanes}; " for region in inner_first]
    done = 0
    for start, end, text in sorted(edits, key=lambda edit: edit[0]):
        pieces += [body[done:start], text]
        done = end
    return "".join([*pieces, body[done:]])


def _regions(body: str, branches: Sequence[re.Match[str]]) -> Iterator[_Region]:
    """Yield the regions that issue work and never wait, in the order of their starts."""
    labels = defaultdict(list)  # inline assembly may have one name in several scopes
    for found in _LABEL.finditer(body):
        labels[found[1]].append(found.start())
    for branch in branches:
        ends = labels[branch["target"]]
        if not branch["guard"] or len(ends) != 1 or ends[0] < branch.start():
            continue
        start = branch.start()
        end = ends[0]
        code = body[start:end]
        is_in_one_scope = code.count("{") == code.count("}")
        if not (is_in_one_scope and issues_work(code)) or _WAITS_OR_LEAVES.search(code):
            continue
        is_closed = all(
            (start <= other.start() < end) == (start < target < end) or target == end
            for other in branches
            for target in labels[other["target"]]
        )
        if is_closed:
            yield _Region(branch, end)

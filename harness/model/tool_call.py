"""Something for a judge to do with an entry or a task, other than judging it."""

from typing import Literal, NamedTuple

Tool = Literal["profile", "sanitize", "check", "describe"]
SANITIZERS = ("memcheck", "racecheck", "synccheck", "initcheck")
NCU = "ncu"


class ToolCall(NamedTuple):
    """A tool, with its one setting: `ncu` for `profile`, the sanitizer's name, or the GPU to `check` for."""

    tool: Tool
    setting: str = ""

    @property
    def nvidias_program(self) -> str:
        """The program that the entry runs under, which cannot work under seccomp. Empty if there is none."""
        if self.tool == "sanitize":
            return "compute-sanitizer"
        return NCU if self.tool == "profile" and self.setting == NCU else ""

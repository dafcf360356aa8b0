"""The body of `POST /api/calls`."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from harness.model.tool_call import Tool

_Name = Annotated[str, Field(max_length=1000)]
_Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class AskedOptions(BaseModel):
    """How to judge. Time limits can only be lowered, and the sandbox is the server's choice."""

    model_config = ConfigDict(extra="forbid")

    mode: Literal["test", "benchmark", "leaderboard"] = "leaderboard"
    seed: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    shape: _Name | None = None
    run_limit_s: _Seconds | None = None
    build_limit_s: _Seconds | None = None
    emulate: bool = True
    skip_tests: bool = False
    few_samples: bool = False
    baseline: Literal["eager", "compile"] = "eager"
    min_own_share: Annotated[float, Field(ge=0, le=1)] | None = None
    original: bool = False

    @property
    def could_rank(self) -> bool:
        return self.mode == "leaderboard" and self.seed is None and self.shape is None and not self.original


class Call(BaseModel):
    """An entry to judge, or to give to a tool."""

    model_config = ConfigDict(extra="forbid")

    key: str = Field(pattern=r"^[0-9a-zA-Z_-]{8,64}$", description="A call that is sent twice makes one job")
    task: _Name = ""
    problem: str | None = Field(None, description="A KernelBench problem's text, in place of a task")
    tool: Tool | None = None
    setting: _Name = Field("", description="`ncu` for profile, a tool for sanitize, or a GPU for check")
    name: _Name = "entry"
    path: _Name = ""
    task_from: _Name = "--task"
    source: str = ""
    unreadable: Annotated[str, Field(max_length=10_000)] = Field("", description="Why there is no source")
    is_recorded: bool = Field(True, description="If not, its run is only an answer, and takes no rank")
    options: AskedOptions = AskedOptions()

"""The tools. Their docstrings are what an agent reads of them."""

import asyncio
import dataclasses
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field
from rich.console import Console

from harness.common.errors import MachineError, UsageError
from harness.common.text import shorten
from harness.common.version import __version__
from harness.compat.targets import B200, Target
from harness.model.competition import Competition
from harness.model.job import Options
from harness.model.submission import Submission
from harness.model.task import Task
from harness.model.verdict import Verdict
from harness.ranking.comparison import differences
from harness.service import tools
from harness.service.backend import Backend
from harness.service.calls import Calls
from harness.service.compare import compare as compare_pair
from harness.service.remote_calls import RemoteCalls
from harness.submission.read import submission_from_text
from harness.views.comparison import show_comparison
from harness.views.compiled import show_compiled
from harness.views.profiles import show_failure, show_kernels
from harness.views.prompt import prompt_for
from harness.views.table import render_boards

_ANSWER_LIMIT = 4000
_DESCRIPTION_LIMIT = 16_000
_COLUMNS = 110
_BOARD_ROWS = 10
_INSTRUCTIONS = (
    "Write a GPU kernel. Read describe_task, write one Python file, and call judge until it passes. "
    "Then use profile to see where its time goes, and compare to tell whether a change made it faster."
)
_Source = Annotated[str, Field(description="The whole text of the entry's Python file")]
_TaskName = Annotated[str | None, Field(description="A name from list_tasks; by default the default task")]
_Shape = Annotated[str | None, Field(description="Only this shape, such as m=256,k=512")]


def make_server(
    calls: Calls | RemoteCalls, competition: Competition, task: str | None, options: Options
) -> MCPServer:
    server = MCPServer("kernelrank", instructions=_INSTRUCTIONS, version=__version__, log_level="WARNING")
    own = _Tools(calls, competition, task, options)
    for tool in (
        own.list_tasks,
        own.describe_task,
        own.judge,
        own.check,
        own.compare,
        own.profile,
        own.board,
    ):
        server.add_tool(tool, structured_output=False)
    return server


class _Tools:
    """What an agent may do with one competition."""

    def __init__(
        self, calls: Calls | RemoteCalls, competition: Competition, task: str | None, options: Options
    ) -> None:
        self._calls = calls
        self._competition = competition
        self._default = competition.task(task) if task else competition.default_task
        self._is_task_named = bool(task)
        self._options = options

    def list_tasks(self) -> str:
        """List the tasks, each with the first line of its description."""
        lines = []
        for task in self._competition.tasks.values():
            summary = task.description.strip().partition("\n")[0]
            lines.append(f"{task.name}{' (default)' if task is self._default else ''}: {summary}")
        return shorten("\n".join(lines), _DESCRIPTION_LIMIT)

    async def describe_task(self, task: _TaskName = None) -> str:
        """Give all that is needed to write an entry: its interface, rules, tensors, shapes and reference."""

        def describe(service: Backend, console: Console) -> None:
            chosen = self._task(task)
            tensors = tools.describe(service, chosen)
            console.out(prompt_for(chosen, tensors, service.model, service.kind))

        return await self._shown(describe, _DESCRIPTION_LIMIT)

    async def judge(
        self,
        source: _Source,
        task: _TaskName = None,
        name: Annotated[
            str, Field(description="The entry's name on the board; keep it between tries")
        ] = "agent",
        mode: Annotated[
            Literal["test", "leaderboard"], Field(description="test only checks")
        ] = "leaderboard",
        shape: _Shape = None,
    ) -> str:
        """Check an entry against the reference, time it and record it. Gives its verdict and what to mend."""
        with _as_tool_errors():
            options = dataclasses.replace(self._options, mode=mode, shape=shape)
            [future] = self._calls.add([self._submission(source, task, name)], options)
            return (await asyncio.wrap_future(future)).feedback()

    async def check(
        self,
        source: _Source,
        task: _TaskName = None,
        arch: Annotated[str, Field(description="The GPU to build for, such as sm_90a")] = str(B200),
    ) -> str:
        """Only compile an entry's CUDA, Triton or CuTe kernels. Gives errors, or registers and spills."""

        def check(service: Backend, console: Console) -> None:
            targets = Target.named_in(arch)
            if not targets:
                raise UsageError(f"{arch!r:.40} is not a GPU target such as sm_100a or sm_90a")
            submission = self._submission(source, task, "agent")
            [compiled] = tools.compile_each(service, [submission], self._options, targets[0])
            show_compiled(console, submission, str(targets[0]), compiled, [])

        return await self._shown(check)

    async def compare(self, a: _Source, b: _Source, task: _TaskName = None, shape: _Shape = None) -> str:
        """Time two entries in turns, and say at each shape whether B is faster than A beyond the noise."""

        def compare(service: Backend, console: Console) -> None:
            pair = [self._submission(source, task, None) for source in (a, b)]
            options = dataclasses.replace(self._options, mode="benchmark", shape=shape)
            a_runs, b_runs = compare_pair(service, pair, options, rounds=None)
            for side, runs in (("A", a_runs), ("B", b_runs)):
                if runs and runs[-1].verdict is not Verdict.PASSED:
                    console.out(f"Nothing was compared, since {side} did not pass.\n{runs[-1].feedback()}")
                    return
            show_comparison(console, "a", "b", a_runs, differences(a_runs, b_runs))

        return await self._shown(compare)

    async def profile(self, source: _Source, task: _TaskName = None, shape: _Shape = None) -> str:
        """List the kernels of one call of an entry, with their times. It does not check the result."""

        def profile(service: Backend, console: Console) -> None:
            submission = self._submission(source, task, "agent")
            options = dataclasses.replace(self._options, mode="benchmark", shape=shape)
            found = tools.profile(service, submission, options, ncu=False)
            if found.failure:
                show_failure(console, submission, service.model, found.failure)
            else:
                show_kernels(console, submission, service.model, service.kind, found.shapes, None)

        return await self._shown(profile)

    async def board(self, task: _TaskName = None) -> str:
        """Give the ten fastest entries of a task."""

        def board(service: Backend, console: Console) -> None:
            name = self._task(task).name
            boards = [board for board in service.shown_boards(_BOARD_ROWS) if board.task == name]
            nobody = "No entry is ranked yet."
            console.print(
                render_boards(boards, _COLUMNS, lambda *_: False, _BOARD_ROWS) if boards else nobody
            )

        return await self._shown(board)

    def _task(self, name: str | None) -> Task:
        return self._competition.task(name) if name else self._default

    def _submission(self, source: str, task: str | None, name: str | None) -> Submission:
        """With no task named, the source's `#!POPCORN leaderboard` line decides."""
        named = self._task(task).name if task or self._is_task_named else None
        return submission_from_text(source, self._competition, named, name, "")

    async def _shown(self, work: Callable[[Backend, Console], None], limit: int = _ANSWER_LIMIT) -> str:
        """Do work with the service in another thread, and return what it prints."""
        text = io.StringIO()
        console = Console(file=text, width=_COLUMNS, color_system=None, markup=False, emoji=False)

        def in_turn() -> None:
            with self._calls.service() as service:
                work(service, console)

        with _as_tool_errors():
            await asyncio.to_thread(in_turn)
        return shorten("\n".join(line.rstrip() for line in text.getvalue().splitlines()).strip(), limit)


@contextmanager
def _as_tool_errors() -> Iterator[None]:
    try:
        yield
    except (UsageError, MachineError) as error:
        raise ToolError(shorten(str(error), _ANSWER_LIMIT)) from None

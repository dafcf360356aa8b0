"""The Ray actors that hold a node's judges and its builds, and the objects that stand for them here."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from harness.common.errors import JudgeLost, MachineError, UsageError
from harness.common.locks import Progress
from harness.executors.build_host import LocalBuildHost
from harness.executors.process import JudgeProcess
from harness.launch.compile_only import BuildTarget
from harness.model.competition import Competition
from harness.model.job import Options
from harness.model.submission import Submission
from harness.model.task import Task

# Two judges each have a call in flight, and are asked whether they are alive, or closed, meanwhile.
_CALLS_FOR_JUDGES = 8
# Ray holds back any more builds than this on one node.
_CALLS_FOR_BUILDS = 64
_CLOSE_LIMIT_S = 10


class _Holder:
    """The actor's class. It holds objects on a node, by number, and calls their methods."""

    def __init__(self) -> None:
        self._held: dict[int, Any] = {}

    def make(self, number: int, kind: Callable[..., Any], arguments: Sequence[Any], *facts: str) -> Any:
        """Make an object, and return the attributes that `facts` names."""

        def make() -> list[Any]:
            self._held[number] = kind(*arguments)
            return [getattr(self._held[number], name) for name in facts]

        return _outcome_of(make)

    def perform(self, number: int, method: str, *arguments: Any) -> Any:
        return _outcome_of(lambda: getattr(self._held[number], method)(*arguments))

    def close(self, number: int) -> None:
        self._held.pop(number).close()


def _outcome_of(call: Callable[[], Any]) -> Any:
    """An error of ours is returned, so that it arrives as it is."""
    try:
        return call()
    except (UsageError, MachineError, OSError) as error:
        return error


class NodeActor:
    """A `_Holder` on one node. It runs, and holds its resources, for as long as any object is in it."""

    def __init__(self, ray: Any, node: str, **needs: int) -> None:
        self.node = node
        self._ray = ray
        self._needs = needs
        self._lock = threading.Lock()
        self._last_number = 0
        # By the number of an object. They differ only once an actor has died, and has a successor.
        self._actors: dict[int, Any] = {}
        self._current: Any = None

    def make(self, kind: Callable[..., Any], arguments: Sequence[Any], *facts: str) -> tuple[int, list[Any]]:
        """Make an object there. Returns its number, and the attributes that `facts` names."""
        with self._lock:
            if self._current is None:
                self._current = self._start()
            self._last_number += 1
            number = self._last_number
            self._actors[number] = self._current
        try:
            return number, self._ask(number, "make", kind, arguments, *facts)
        except Exception:
            self.close(number)
            raise

    def perform(self, number: int, method: str, *arguments: Any) -> Any:
        return self._ask(number, "perform", method, *arguments)

    def close(self, number: int) -> None:
        """Close an object. The last one ends with its actor."""
        with self._lock:
            actor = self._actors.pop(number, None)
            if actor is None:
                return
            is_last = not any(other is actor for other in self._actors.values())
            if is_last and self._current is actor:
                self._current = None
        with suppress(Exception):  # it may be gone, and the cluster with it
            if is_last:
                self._ray.kill(actor)
            else:
                self._ray.get(actor.close.remote(number), timeout=_CLOSE_LIMIT_S)

    def _start(self) -> Any:
        there = self._ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(self.node, soft=False)
        return self._ray.remote(_Holder).options(**self._needs, scheduling_strategy=there).remote()

    def _ask(self, number: int, method: str, *arguments: Any) -> Any:
        actor = self._actors.get(number)
        if actor is None:
            raise JudgeLost("it was closed")
        try:
            reply = self._ray.get(getattr(actor, method).remote(number, *arguments))
        except self._ray.exceptions.RayError as error:
            if isinstance(error, self._ray.exceptions.RayActorError):
                self._retire(actor)
            raise JudgeLost(f"its node or its process died: {gist(error)}") from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _retire(self, actor: Any) -> None:
        """Have the next object made in a new actor, since this one has died."""
        with self._lock:
            if self._current is actor:
                self._current = None


def actor_for_judges(ray: Any, node: str, kind: str) -> NodeActor:
    """The actor of one place. Both judges of a GPU are in it, since Ray gives a GPU to one actor."""
    is_gpu = kind == "cuda"
    return NodeActor(
        ray, node, num_cpus=int(not is_gpu), num_gpus=int(is_gpu), max_concurrency=_CALLS_FOR_JUDGES
    )


class RayJudge:
    """A `RemoteJudge` on one node of a cluster."""

    def __init__(self, actor: NodeActor, kind: str, competition: Competition, hidden: Sequence[Path]) -> None:
        self._actor = actor
        self.kind = kind
        self.host = actor.node
        self._number, facts = actor.make(JudgeProcess, (competition, kind, hidden), "model", "cautions")
        self.model, self.cautions = facts

    def is_alive(self) -> bool:
        with suppress(MachineError):
            return bool(self._actor.perform(self._number, "is_alive"))
        return False

    def call(self, method: str, arguments: Sequence[Any], patience_s: float, progress: Progress) -> Any:
        progress("judging on the cluster")
        return self._actor.perform(self._number, "call", method, arguments, patience_s)

    def close(self) -> None:
        self._actor.close(self._number)


class RayBuildHost:
    """The `BuildHost` of one node of a cluster. If its process dies, it gets another."""

    def __init__(
        self,
        ray: Any,
        node: str,
        competition: Competition,
        hidden: Sequence[Path],
        at_once: int | None,
        gpu_judges: int,
    ) -> None:
        self._actor = NodeActor(ray, node, num_cpus=0, max_concurrency=_CALLS_FOR_BUILDS)
        self._arguments = competition, hidden, at_once, gpu_judges
        self._lock = threading.Lock()
        self._is_closed = False
        self._number, facts = self._actor.make(LocalBuildHost, self._arguments, "at_once", "leaves_cores")
        self.at_once, self.leaves_cores = facts

    def build(self, submission: Submission, options: Options, target: BuildTarget) -> bool:
        return bool(self._perform("build", submission, options, target))

    def precompile(self, task: Task, target: BuildTarget) -> None:
        self._perform("precompile", task, target)

    def close(self) -> None:
        self._is_closed = True
        self._actor.close(self._number)

    def _perform(self, method: str, *arguments: Any) -> Any:
        """A build that is lost is not tried again: its entry's own run makes it."""
        number = self._number
        try:
            return self._actor.perform(number, method, *arguments)
        except JudgeLost:
            self._replace(number)
            raise

    def _replace(self, lost_number: int) -> None:
        with self._lock:
            if self._is_closed or self._number != lost_number:  # another build has noticed first
                return
            self._actor.close(lost_number)
            self._number, _ = self._actor.make(LocalBuildHost, self._arguments)
            if self._is_closed:  # meanwhile
                self._actor.close(self._number)


def gist(error: Exception) -> str:
    """The last line of an error's message, or else the name of its class."""
    last_line = str(error).strip().rpartition("\n")[2]
    return last_line[:200] or type(error).__name__

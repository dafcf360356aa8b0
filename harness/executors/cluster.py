"""A judge for each GPU of a Ray cluster. The harness, the tasks and the entries are all sent along."""

import functools
import logging
import os
import re
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from harness.common.errors import JudgeLost, MachineError, UsageError
from harness.common.locks import Progress
from harness.executors.executor import JudgeStarters
from harness.executors.process import JudgeProcess
from harness.model.competition import Competition
from harness.model.events import Listener

_ADDRESS = re.compile(r"(?:ray://)?\[?([\w.:-]+?)\]?:([0-9]{1,5})")
_CONNECT_LIMIT_S = 10


@contextmanager
def ray_cluster(
    address: str, device: str, competition: Competition, hidden: Sequence[Path], listener: Listener
) -> Iterator[JudgeStarters]:
    """Join a cluster, and yield a function that lists its places: the devices where a judge can run."""
    names_one_gpu = device.partition(":")[2] not in ("", "all")
    if names_one_gpu:
        raise UsageError(f"--device {device}: Ray hands out the GPUs; use cuda, and choose with --model")
    ray = _connect(address)
    try:
        if device == "auto":
            device = "cuda" if places_on(ray.nodes(), "cuda") else "cpu"
        kind = device.partition(":")[0]
        resource = "GPU" if kind == "cuda" else "CPU"
        if not places_on(ray.nodes(), kind):
            raise UsageError(f"--ray {address}: no node there has a {resource}")
        if ray.available_resources().get(resource, 0) < 1:
            listener(f"Other jobs hold every {resource} of the cluster; waiting for one. Ctrl-C gives up.")

        def starters() -> dict[str, Any]:
            return {
                place: functools.partial(_RayJudge, ray, node_id, kind, competition, hidden)
                for place, node_id in places_on(ray.nodes(), kind).items()
            }

        yield starters
    except (ray.exceptions.RayError, ConnectionError) as error:
        raise MachineError(f"--ray {address}: {_gist(error)}") from None
    finally:
        ray.shutdown()


def places_on(nodes: Sequence[Mapping[str, Any]], kind: str) -> dict[str, str]:
    """Map each place's name to its node's id. A node has a place for each GPU, or one for all its CPUs."""
    places: dict[str, str] = {}
    for node in nodes:
        if not node["Alive"]:
            continue
        resources = node["Resources"]
        name = f"{node['NodeManagerHostname']} ({node['NodeID'][:8]})"
        count = resources.get("GPU", 0) if kind == "cuda" else min(1, resources.get("CPU", 0))
        for number in range(1, int(count) + 1):
            places[f"{name}, device {number}"] = node["NodeID"]
    return places


def _connect(address: str) -> Any:
    """Join a running cluster. It never starts one, as Ray would for some addresses."""
    found = _ADDRESS.fullmatch(address)
    if not (found or address == "auto"):
        raise UsageError(f"--ray {address}: give HOST:PORT, ray://HOST:PORT or auto")
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray.util.scheduling_strategies
    except ImportError:
        raise UsageError("--ray needs Ray: run `pip install '.[ray]'` in kernelrank's folder") from None
    try:
        if found:  # Ray itself would try for many minutes
            socket.create_connection((found[1], int(found[2])), _CONNECT_LIMIT_S).close()
        package = {"py_modules": [str(Path(__file__).resolve().parents[1])], "excludes": ["__pycache__"]}
        ray.init(address, runtime_env=package, log_to_driver=False, logging_level=logging.ERROR)
    except Exception as error:
        message = f"--ray {address}: cannot join that cluster: {_gist(error).rstrip('.')}"
        if not address.startswith("ray://"):
            message += ". From a machine that is not a node, use ray://HOST:10001"
        raise MachineError(message) from None
    return ray


class _Actor:
    """Holds a `JudgeProcess` on a node. An error of ours is returned, so that it arrives as it is."""

    def perform(self, method: str, *arguments: Any) -> Any:
        try:
            if method != "start":
                return getattr(self._judge, method)(*arguments)
            self._judge: JudgeProcess = JudgeProcess(*arguments)
            return self._judge.model, self._judge.cautions
        except (UsageError, MachineError, OSError) as error:
            return error


class _RayJudge:
    """A `RemoteJudge` on one node of a cluster."""

    def __init__(
        self, ray: Any, node: str, kind: str, competition: Competition, hidden: Sequence[Path]
    ) -> None:
        there = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(node, soft=False)
        needs = {"num_cpus": int(kind == "cpu"), "num_gpus": int(kind == "cuda")}
        self._ray = ray
        self.kind = kind
        self._actor = ray.remote(_Actor).options(**needs, scheduling_strategy=there).remote()
        try:
            self.model, self.cautions = self._ask("start", competition, kind, hidden)
        except Exception:
            self.close()
            raise

    def is_alive(self) -> bool:
        with suppress(MachineError):
            return bool(self._ask("is_alive"))
        return False

    def call(self, method: str, arguments: Sequence[Any], patience_s: float, progress: Progress) -> Any:
        progress("judging on the cluster")
        return self._ask("call", method, arguments, patience_s)

    def close(self) -> None:
        with suppress(Exception):  # it may be gone, and the cluster with it
            self._ray.kill(self._actor)

    def _ask(self, method: str, *arguments: Any) -> Any:
        try:
            reply = self._ray.get(self._actor.perform.remote(method, *arguments))
        except self._ray.exceptions.RayError as error:
            raise JudgeLost(f"its node or its process died: {_gist(error)}") from None
        if isinstance(reply, Exception):
            raise reply
        return reply


def _gist(error: Exception) -> str:
    """The last line of an error's message, or else the name of its class."""
    last_line = str(error).strip().rpartition("\n")[2]
    return last_line[:200] or type(error).__name__

"""The tensors of a server's tasks, for their pages. Only a judge can make them."""

import json
from collections.abc import Callable
from typing import Any

from harness.model.submission import Submission
from harness.model.task import Task
from harness.service.service import Service
from harness.service.uploads import job_with_key, served_device
from harness.store.queue import TENSORS


class Tensors:
    """`wake` is called when there is new work for the judges."""

    def __init__(self, service: Service, wake: Callable[[], None]) -> None:
        self._service = service
        self._wake = wake
        self._known: dict[tuple[str, str], list[dict[str, Any]]] = {}  # by task and kind of device

    def of(self, task: Task) -> list[dict[str, Any]] | None:
        """A task's tensors at its first shape. None until a judge has had a turn, and empty if it failed."""
        queue = self._service.queue
        device = served_device(queue)
        if device is None:
            return None
        kind = device[1]
        if (task.name, kind) in self._known:
            return self._known[task.name, kind]
        key = f"{task.name} {self._service.competition.task_versions[task.name].fingerprints[kind]}"
        with queue.transaction():
            job = job_with_key(queue, "", key)
            if job is None:
                job = queue.add(Submission.of_no_entry(task), "test", TENSORS, item=key, method="describe")
                self._wake()
        if job.is_pending:
            return None
        answer = json.loads(queue.answer_of(job.run_id) or "{}")
        if "result" not in answer:  # it is asked for again once its job has been forgotten
            return []
        return self._known.setdefault((task.name, kind), answer["result"])

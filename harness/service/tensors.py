"""The tensors of a server's tasks, for their pages. Only a judge can make them."""

import json
from typing import Any

from harness.model.submission import Submission
from harness.model.task import Task
from harness.service.draining import Drainer
from harness.service.service import Service
from harness.service.uploads import job_with_key
from harness.store.queue import TENSORS


class Tensors:
    """Asks the drainer's judges for each task's tensors, once, and keeps the answer."""

    def __init__(self, service: Service, drainer: Drainer) -> None:
        self._service = service
        self._drainer = drainer
        self._known: dict[tuple[str, str], list[dict[str, Any]]] = {}  # by task and kind of device

    def of(self, task: Task) -> list[dict[str, Any]] | None:
        """A task's tensors at its first shape. None until a judge has had a turn, and empty if it failed."""
        queue = self._service.queue
        device = self._drainer.served_device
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
                self._drainer.wake()
        if job.is_pending:
            return None
        answer = json.loads(queue.answer_of(job.run_id) or "{}")
        if "result" not in answer:  # it is asked for again once its job has been forgotten
            return []
        return self._known.setdefault((task.name, kind), answer["result"])

"""Taking calls from `RemoteService`, within what the caller may do, and saying how they stand."""

import dataclasses
import json
import math
from http import HTTPStatus
from typing import Any

from harness.common import clock
from harness.common.text import printable
from harness.formats.kernelbench.format import problem_from_text
from harness.model.job import Options
from harness.model.refusal import Refusal
from harness.model.shape import as_list, read_shape
from harness.model.submission import Submission
from harness.model.task import Shape, Task
from harness.model.tool_call import ToolCall
from harness.server.accounts import LONGEST_NAME, Person
from harness.server.call_models import Call
from harness.server.guard import TOO_LARGE
from harness.server.site import Site
from harness.service import uploads
from harness.service.backend import Recorded
from harness.service.tool_requests import tool_arguments
from harness.store.queue import PRACTICE, Job
from harness.submission.read import submission_from_text
from harness.submission.source import SIZE_LIMIT_BYTES


def take_call(site: Site, person: Person, call: Call, received_at: str) -> Job:
    """Queue a call. It is on disk when this returns."""
    earlier = uploads.job_with_key(site.queue, person.author, call.key)
    if earlier:
        return earlier
    site.require_open(person, clock.read(received_at))
    uploads.require_room(site.queue, person.author, site.rules)  # before the work of reading it
    task = _task(site, person, call)
    submission = _submission(site, task, call)
    asked = _options(site, person, task, call)
    columns = {"item": call.key}
    if call.tool:
        tool = ToolCall(call.tool, call.setting)
        _require_may_use(site, person, tool)
        tool_arguments(tool, submission, Options(**asked), site.device_kind)
        columns["method"] = call.tool
    elif call.problem is not None or not call.is_recorded:
        columns["method"] = "judge"
    columns["request"] = json.dumps({"options": asked, "setting": call.setting})
    mode: str = call.options.mode
    if mode == "leaderboard" and ("method" in columns or not call.options.could_rank):
        mode = PRACTICE
    return site.queue_upload(person, submission, mode, received_at, call.problem, **columns)


def call_state(site: Site, person: Person, job: Job) -> dict[str, Any]:
    """A call's progress, and its result once it is over."""
    status = site.status(person, job)
    answer = site.queue.answer_of(job.run_id) if job.method else None
    state = {
        "id": job.id,
        "message": status.message,
        "is_over": not job.is_pending,
        "refused": "",
        "result": None,
    }
    if answer:
        return state | dict(json.loads(answer))
    if status.run and status.standing is None:
        return state | {"is_over": False, "message": "ranking"}
    if status.run:
        attachments = site.store.attachments(status.run)
        url = f"{site.url}/entries/{job.id}"
        return state | {"result": Recorded(status.run, attachments, status.placing, url)}
    return state


def _task(site: Site, person: Person, call: Call) -> Task:
    if call.problem is None:
        return site.task(person, call.task or site.competition.default_task.name)
    if not person.is_organiser:
        raise Refusal(
            "a problem is code that runs unconfined, so only an organiser may send one", HTTPStatus.FORBIDDEN
        )
    if not site.accepts_problems:
        raise Refusal("this server takes no problems; start it with --accept-problems", HTTPStatus.FORBIDDEN)
    return problem_from_text(call.problem, site.competition.root)


def _submission(site: Site, task: Task, call: Call) -> Submission:
    if len(call.source.encode(errors="replace")) > SIZE_LIMIT_BYTES:
        raise Refusal(TOO_LARGE, HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
    competition = dataclasses.replace(site.competition, tasks={task.name: task})
    submission = submission_from_text(call.source, competition, task.name, call.name[:LONGEST_NAME], "")
    if call.unreadable:
        submission = dataclasses.replace(submission, source="", problem=printable(call.unreadable, keep="\n"))
    path = printable(call.path[: 2 * LONGEST_NAME]) or submission.path
    return dataclasses.replace(submission, path=path, task_from=printable(call.task_from[:LONGEST_NAME]))


def _options(site: Site, person: Person, task: Task, call: Call) -> dict[str, Any]:
    """The fields of `Options` that the caller has set, where the server lets them."""
    asked = call.options
    for name in ("skip_tests", "few_samples"):
        if getattr(asked, name) and asked.mode != "benchmark":
            raise Refusal(f"`{name}` goes only with the mode `benchmark`")
    if asked.min_own_share and site.device_kind == "cpu":
        raise Refusal("--min-own-share is a share of GPU time, and the server's device is a CPU")
    if asked.shape is not None:
        shape = read_shape(asked.shape, task, site.device_kind)
        if not person.is_organiser:
            _require_usual_sizes(shape, task, site.device_kind)
    fields = asked.model_dump(exclude_defaults=True) | {"mode": asked.mode}
    most_s = dict(zip(("build_limit_s", "run_limit_s"), site.options.limits_s(task), strict=True))
    return fields | {name: min(fields[name], most_s[name]) for name in most_s.keys() & fields.keys()}


def _require_usual_sizes(shape: Shape, task: Task, device_kind: str) -> None:
    """The judge makes the inputs, outside the sandbox, so a huge shape would stop everyone's judging."""
    shapes = task.shapes[device_kind]
    for key, value in shape.items():
        usual = [as_list(own[key]) for own in (*shapes.tests, *shapes.benchmarks) if key in own]
        sizes = [size for listed in usual for size in listed]
        numbers = [size for size in sizes if type(size) is int]
        is_within = all(
            size in sizes or (type(size) is int and numbers and 0 < size <= max(numbers))
            for size in as_list(value)
        )
        if not is_within or len(as_list(value)) > max(map(len, usual)):
            most = f"is at most {max(numbers):,}" if numbers else "takes only the task's own values"
            raise Refusal(f"--shape: on this server `{key}` {most}, as in the task's own shapes")
    if _volume(shape) > max(map(_volume, (*shapes.tests, *shapes.benchmarks))):
        raise Refusal("--shape: on this server, its sizes may not multiply to more than the task's own do")


def _volume(shape: Shape) -> int:
    """The product of a shape's sizes. A list of sizes counts as their sum."""
    sizes = [as_list(value) for key, value in shape.items() if key != "seed"]
    return math.prod(sum(size for size in listed if type(size) is int) or 1 for listed in sizes)


def _require_may_use(site: Site, person: Person, call: ToolCall) -> None:
    if person.is_organiser or call.tool not in ("profile", "sanitize"):
        return
    allowed = site.rules.profiling
    if allowed == "none" or (call.nvidias_program and allowed != "all"):
        what = call.nvidias_program or "profiling"
        raise Refusal(f"the organiser has not allowed {what} on this server", HTTPStatus.FORBIDDEN)

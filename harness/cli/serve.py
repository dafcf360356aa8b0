"""`kernelrank serve`"""

import dataclasses
import importlib.util
import signal
from argparse import Namespace
from contextlib import suppress

from harness.cli.printer import Print, printing_in_background
from harness.cli.workspace import Workspace
from harness.common.errors import MachineError, UsageError
from harness.common.machine import platform_problem
from harness.common.text import some
from harness.model.job import Options
from harness.model.run import Run
from harness.model.sandbox_layers import cures, gaps
from harness.sandbox.available import available_layers
from harness.server.accounts import NOW_SERVED
from harness.server.site import Site
from harness.service.uploads import tasks_with_uploads
from harness.views.export import run_json
from harness.views.terminal import entry_name, figure, headline, plain


def execute(workspace: Workspace, arguments: Namespace) -> int:
    service = workspace.service
    listener = service.listener
    with printing_in_background() as later:
        service.listener = lambda event: later(lambda: listener(event))
        try:
            _serve(workspace, arguments, later)
        finally:
            service.listener = listener
    return 0


def _serve(workspace: Workspace, arguments: Namespace, later: Print) -> None:
    def show(run: Run) -> None:
        if workspace.json:
            workspace.emit(run_json(run, None))
        else:
            score = f", {figure(run.score_us)} µs" if run.score_us else ""
            workspace.console.print(headline(run.verdict, entry_name(run), f"on {run.task}{score}"))

    if not all(map(importlib.util.find_spec, ("fastapi", "uvicorn", "python_multipart"))):
        raise UsageError("`serve` needs more packages: run `pip install '.[serve]'` in kernelrank's folder")
    from harness.server.serving import serving

    options = _options(workspace, arguments)
    if arguments.task:
        workspace.service.competition = workspace.competition.only(arguments.task)
    is_first_time = not workspace.store.is_served
    if not is_first_time:
        _require_earlier_tasks(workspace)
    site = Site(workspace.service, options, arguments.accept_problems)
    if is_first_time:
        workspace.note(NOW_SERVED)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        site.open(lambda run: later(lambda: show(run))),
        serving(site, arguments.host, arguments.port, arguments.url) as url,
    ):
        if workspace.json:
            workspace.emit({"url": url})
        else:
            workspace.console.print(plain(f"Serving at {url}; Ctrl-C stops it, and loses nothing.", "bold"))
        if not any(person.is_organiser for person in site.accounts.all()):
            flag = " ORGANISER=1" if arguments.root else " --organiser"
            workspace.note(f"There is no organiser yet: {workspace.command('invite', 'NAME', 'YOU')}{flag}")
        with suppress(KeyboardInterrupt):
            site.drainer.run()


def _require_earlier_tasks(workspace: Workspace) -> None:
    """Refuse to serve a competition's results from a folder that has none of its tasks."""
    competition = workspace.service.competition
    earlier = tasks_with_uploads(workspace.service.queue)
    if earlier and earlier.isdisjoint(competition.task_versions):
        raise UsageError(
            f"these results have uploads for {some(sorted(earlier))}, and there is no such task here. "
            "Start the server in the competition's folder, with its --task or --competition as before. "
            "A new competition needs its own --out DIR"
        )
    left_out = sorted(earlier - competition.tasks.keys())
    if left_out:
        workspace.note(f"Not served: {some(left_out)}. The site and the export leave out the points there.")


def _options(workspace: Workspace, arguments: Namespace) -> Options:
    """The whole sandbox is required of every run, unless the organiser has said otherwise."""
    is_required = not (arguments.no_sandbox or arguments.partial_sandbox)
    if not arguments.ray:  # a cluster's nodes are asked at each run
        problem = platform_problem()
        if problem:
            raise MachineError(problem)
        layers = [] if arguments.no_sandbox else available_layers()
        missing = "; ".join(gaps(layers))
        if missing and is_required:
            problem = f"a server runs strangers' code, and here there is {missing}"
            otherwise = "To go on without, add --partial-sandbox, or PARTIAL_SANDBOX=1 with make"
            raise UsageError(f"{problem}.\n{cures(layers)}.\n{otherwise}")
        if missing:
            workspace.note(f"Sandbox: {missing}.")
    return dataclasses.replace(workspace.options(), require_sandbox=is_required, is_trusted=not is_required)

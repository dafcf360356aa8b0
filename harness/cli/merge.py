"""`kernelrank merge`"""

import dataclasses
from argparse import Namespace

from harness.cli.workspace import Workspace
from harness.common.text import plural, some
from harness.model.events import Step
from harness.store.merge import merge, store_at
from harness.store.shared_runs import merge_shared_runs
from harness.views.terminal import plain


def execute(workspace: Workspace, arguments: Namespace) -> int:
    others = {folder: store_at(folder) for folder in arguments.folders}
    workspace.store.create()
    is_complete = True
    for folder, other in others.items():
        workspace.service.listener(Step(str(folder), "merging"))
        merged = merge(workspace.store, other)
        merge_shared_runs(workspace.store, other, merged)
        if merged.problems or merged.conflicts:
            is_complete = False
        if other.is_served:
            workspace.note(f"{folder} is a served competition's. Its runs are added, but not its rules.")
        if merged.problems:
            workspace.note(f"{folder}: {some(merged.problems, 3)}")
        if merged.conflicts:
            workspace.note(f"{folder}: left out {some(merged.conflicts)}; other runs here have those ids")
        if workspace.json:
            workspace.emit({"folder": str(folder)} | dataclasses.asdict(merged))
        else:
            counts = f"added {plural(merged.added, 'run')}; {merged.duplicates:,} here already"
            workspace.console.print(plain(f"{folder}: {counts}"), soft_wrap=True)
    workspace.service.publish()
    return 0 if is_complete else 1

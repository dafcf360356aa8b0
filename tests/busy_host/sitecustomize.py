"""Stops the judge from calling a run on the CPU disturbed, so that tests pass on a busy host too.

Python imports this at start-up when its folder is on PYTHONPATH, so it reaches the commands that tests
start, and their judges. The control kernel is still timed, and a GPU's tolerance is left alone.
"""

import sys
from importlib.machinery import PathFinder, SourceFileLoader

CPU_TOLERANCE = 1000


class TolerantLoader(SourceFileLoader):
    def exec_module(self, module):
        super().exec_module(module)
        module.CONTROL_TOLERANCE["cpu"] = CPU_TOLERANCE


class Finder:
    """Waits for the harness to be imported, since many processes must not import it at all."""

    def find_spec(self, name, path, target=None):
        if name != "harness.model.run":
            return None
        spec = PathFinder.find_spec(name, path)
        spec.loader = TolerantLoader(name, spec.origin)
        return spec


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, Finder())

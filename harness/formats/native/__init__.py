"""Our own format: `tasks/NAME.yml`, which names functions of the shared task.py and reference.py."""

from harness.formats.native.code import work_fingerprint
from harness.formats.native.format import NativeFormat

__all__ = ["NativeFormat", "work_fingerprint"]

"""Why a run failed, for programs. docs/records.md lists the causes with their verdicts."""

from enum import Enum


class Cause(str, Enum):
    """The kind of a failure. It is finer than the verdict, and does not change with a reason's wording."""

    # wrong
    VALUES = "values"
    OTHER_VALUES = "other-values"
    TASK_CHECK = "task-check"
    NAN = "nan"
    INFINITY = "infinity"
    STRUCTURE = "structure"
    SHAPE = "shape"
    DTYPE = "dtype"
    WIDER_DTYPE = "wider-dtype"
    DEVICE = "device"
    OUT_OF_BOUNDS = "out-of-bounds"
    HIDDEN_TEST = "hidden-test"
    # unfair
    TAMPERING = "tampering"
    CHANGED_INPUT = "changed-input"
    SUBCLASS = "subclass"
    UNDER_FLOOR = "under-floor"
    FELL_BACK = "fell-back"
    # build-error
    BUILD = "build"
    UNREADABLE = "unreadable"
    NO_ENTRY_POINT = "no-entry-point"
    # crashed
    EXCEPTION = "exception"
    GPU_FAULT = "gpu-fault"
    TENSOR_CORES = "tensor-cores"
    OUT_OF_MEMORY = "out-of-memory"
    EXITED = "exited"
    LIMIT = "limit"
    # timeout
    RUN_TIMEOUT = "run-timeout"
    BUILD_TIMEOUT = "build-timeout"
    # unsupported
    MISSING_FEATURE = "missing-feature"
    MISSING_PACKAGE = "missing-package"
    UNSUPPORTED_TASK = "unsupported-task"
    # harness-error
    HARNESS = "harness"
    MACHINE = "machine"
    BROKEN_TASK = "broken-task"

    def __str__(self) -> str:
        return self.value

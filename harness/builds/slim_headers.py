"""Stand-ins for torch's umbrella headers, which include only the parts that a source names.

Parsing those headers is nearly all of a cold build. A name that the stand-ins lack is a compiler's error,
after which the builder uses the real ones. So the danger is only in what would compile, and then differ.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from harness.builds.inputs import may_use_torch, text_of
from harness.builds.toolkit import torch_include

_ALWAYS = (
    *("ATen/core/Tensor.h", "ATen/Dispatch.h", "ATen/TensorOperators.h"),
    *("c10/core/InferenceMode.h", "c10/util/irange.h", "torch/version.h"),
    # What else the real ones bring of the standard library. Without math.h, `sqrt(1.0f)` would be a double.
    *("math.h", "bitset", "inttypes.h", "list", "queue", "stack", "thread", "unistd.h", "version"),
)
# Parts that are included for a source that matches their pattern.
_OF_ATEN = {
    r"\bTORCH_LIBRARY|\bIValue\b": ("torch/library.h",),
    r"\bindexing\b|\bindex(_put_)?\(": ("ATen/TensorIndexing.h",),
    r"\bglobalContext\b": ("ATen/Context.h",),
    r"DeviceGuard\b|\bdevice_of\b": ("ATen/DeviceGuard.h",),
}
_OF_EXTENSION = {
    r"\bPYBIND11_|\bpybind11\b|\bpy::|\bPy[A-Z_]": ("torch/csrc/Exceptions.h", "torch/csrc/utils/pybind.h"),
    r"\btorch::cuda::": ("torch/cuda.h",),
}
# Its own text has the names that torch adds to ATen's, such as kFloat16.
_TYPES = "torch/csrc/api/include/torch/types.h"
_OPERATOR = re.compile(r"\b(?:at|torch)\s*::\s*([a-z_]\w*?)(?:_outf?|_symint|_)?\b")
# Every operator's header includes these, which double its cost, though only one that takes a list needs them.
_UNNEEDED = re.compile(r"^#include <ATen/(Context|DeviceGuard|TensorUtils|TracerMode)\.h>", re.MULTILINE)
_WOULD_DIFFER = re.compile(
    # With the stand-ins, `torch::zeros` and its kin are ATen's functions, which know nothing of gradients.
    r"requires_grad|\bautograd\b|\btensor\s*\(\s*\{|::\s*tensor\s*\("
    # A name that they lack could be the source's own here, and ambiguous with the real ones.
    r"|\busing\s+namespace\s+(::)?(at|torch|c10)\s*;"
    # A macro that they lack would choose another branch.
    r"|#\s*(el)?if[^\n]*\b(TORCH_(?!VERSION)|AT_|C10_|CAFFE|P[Yy]_|PYBIND11_|RECORD_|HAS_(IMPL|PT2)_"
    r"|D?CHECK\b|[DV]?LOG(_IF)?\b|SOFT_ASSERT\b)"
)
_UMBRELLA = re.compile(r"#\s*include\s*.(torch/(extension|all|torch|types)|ATen/ATen)\.h")
_LOCAL_INCLUDE = re.compile(r'#\s*include\s*"([^"\n]+)"')


class SlimHeaders:
    """The stand-ins for one source file."""

    def __init__(self, source: Path) -> None:
        self._code = "\n".join(_with_own_headers(source, set()))
        self.may_serve = bool(_UMBRELLA.search(self._code)) and not _WOULD_DIFFER.search(self._code)

    @property
    def originals(self) -> list[str]:
        """The headers of torch's whose text goes into the stand-ins."""
        return [str(torch_include() / header) for header in (_TYPES, *self._operator_headers)]

    @property
    def _operator_headers(self) -> list[str]:
        # TensorOperators.h includes that of `empty_like`.
        named = sorted({f"ATen/ops/{name}.h" for name in ("empty_like", *_OPERATOR.findall(self._code))})
        return [header for header in named if (torch_include() / header).is_file()]

    def texts(self) -> dict[str, str]:
        """The text of each stand-in, by the name of the header that it hides."""
        operators = {header: text_of(torch_include() / header) for header in self._operator_headers}
        types = text_of(torch_include() / _TYPES)
        return {
            **{name: _UNNEEDED.sub("", text) for name, text in operators.items() if "ListRef" not in text},
            "ATen/ATen.h": _including(*_ALWAYS, *operators, *_wanted(_OF_ATEN, self._code)),
            "torch/types.h": _including("ATen/ATen.h") + re.sub(r"(?m)^#include <(torch|ATen)/.*", "", types),
            "torch/all.h": _including("torch/types.h", *_wanted(_OF_EXTENSION, self._code)),
            "torch/torch.h": _including("torch/all.h"),
            "torch/extension.h": _including("torch/all.h"),
        }

    def have_served(self, headers: Iterable[str]) -> bool:
        """Whether the stand-ins were enough for these headers too, which the compiler turned out to read."""
        texts = [text_of(Path(header)) for header in headers if may_use_torch(header)]
        code = "\n".join([self._code, *texts])
        same_parts = _wanted(_OF_EXTENSION, code) == _wanted(_OF_EXTENSION, self._code)
        return same_parts and not _WOULD_DIFFER.search(code)


def write_headers(folder: Path, texts: Mapping[str, str]) -> None:
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def flags_for(folder: Path) -> list[str]:
    """The flags that put a folder of stand-ins ahead of torch's headers."""
    return ["-isystem", str(folder), "-DAT_PER_OPERATOR_HEADERS"]


def _with_own_headers(file: Path, seen: set[Path]) -> Iterator[str]:
    """A file's text, and that of each header that it includes from beside it."""
    if file.is_file() and file.resolve() not in seen:
        seen.add(file.resolve())
        text = text_of(file)
        yield text
        for name in _LOCAL_INCLUDE.findall(text):
            yield from _with_own_headers(file.parent / name, seen)


def _wanted(parts: Mapping[str, tuple[str, ...]], code: str) -> list[str]:
    return [header for pattern, headers in parts.items() if re.search(pattern, code) for header in headers]


def _including(*headers: str) -> str:
    return "#pragma once\n" + "".join(f"#include <{header}>\n" for header in headers)

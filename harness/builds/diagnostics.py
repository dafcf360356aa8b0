"""Finding the cause in a failed build's output."""

import re
from dataclasses import dataclass
from pathlib import Path

from harness.builds.builder import Setting
from harness.builds.commands import WAS_KILLED
from harness.builds.entry_files import EntryFiles
from harness.builds.lines import entry_line, entry_line_of_ptx
from harness.common.text import shorten
from harness.compat.features import ANY_BLACKWELL, needs
from harness.compat.targets import B200
from harness.model.obstacle import Obstacle
from harness.model.verdict import Failure, Verdict

_ERROR = re.compile(r"\b(error|fatal)\b[^:\n]{0,8}:|undefined reference|cannot find -l", re.IGNORECASE)
# A file and a line, in the formats of gcc, nvcc's front ends and ptxas.
_LOCATION = re.compile(r"(?:ptxas )?(?P<file>/.+?)(?::(?=\d)|\(|, line )(?P<line>\d+)(?::\d+)?\)?[:;]")
_OTHER_GPU = re.compile(
    r"(?:Instruction|Feature|Modifier) '([^\n]*?)' (?:not supported on|requires) \.target"
)
_PAIRED_FP32 = re.compile(r'identifier "(__f(?:add|mul|fma)2_r[nzdu])" is undefined')
_NEWER_WRAPPER = re.compile(r"__cuda_ptx_(\w+?)_is_not_supported_before_SM_1\d\d")
_EMULATED = re.compile("tcgen05|clusterlaunchcontrol")
_NOT_FOUND = re.compile(r"fatal error: (\S+): No such file|cannot find -l(\w+)")
_CUTLASS = "(cutlass|cute)/"
_INSTALL_ADVICE = {
    _CUTLASS: "CUTLASS's headers: pip install nvidia-cutlass, or set CUTLASS_PATH",
    r"cu(blas|sparse|solver|rand|fft)|nvrtc": "the whole CUDA toolkit; this one lacks `{}`",
    r"(kittens|prototype)\.cuh": "ThunderKittens: set THUNDERKITTENS_ROOT to the absolute path of a clone",
    r"Python\.h": "Python's headers, such as Debian's python3-dev",
}
_ERRORS_SHOWN = 5
# A template's arguments can run to pages; the log has them whole.
_LONGEST_LINE = 400
# gcc and nvcc follow an error with the source line and a caret.
_CONTEXT_LINES = 2


@dataclass(frozen=True)
class Place:
    """Where a build took place, so that its errors can be traced to lines of the entry."""

    entry: EntryFiles
    folder: Path  # the build's
    setting: Setting


def build_failure(output: str, place: Place) -> Failure:
    """Turn a failed build's output into a verdict and its first few errors."""
    missing = _missing_requirement(output, place.setting)
    if missing:
        return Failure.unsupported(missing)
    if WAS_KILLED.search(output):
        reason = "the compiler was killed twice, most likely for want of memory; build less at a time"
        return Failure(Verdict.BUILD_ERROR, reason)
    lines = [line for line in output.splitlines() if not line.startswith("Error building")]
    errors = [i for i, line in enumerate(lines) if _ERROR.search(line) and not line.startswith(" ")]
    if not errors:
        return Failure(Verdict.BUILD_ERROR, shorten(output, 1500))
    shown = []
    for i in errors[:_ERRORS_SHOWN]:
        shown.append(_with_entry_location(lines[i], place))
        context = [line for line in lines[i + 1 : i + 1 + _CONTEXT_LINES] if line.startswith(" ")]
        shown += [re.sub(r"^ +\d* \|", " ", line) for line in context]  # gcc's line number is not the entry's
        shown += _instantiation_site(lines, i, place)
    if len(errors) > _ERRORS_SHOWN:
        shown.append(f"... and {len(errors) - _ERRORS_SHOWN} more, in the log")
    shown = [line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]} ..." for line in shown]
    return Failure(Verdict.BUILD_ERROR, "the extension did not compile:\n" + "\n".join(shown))


def _missing_requirement(output: str, setting: Setting) -> Obstacle | None:
    """Say what this machine lacks, if that is why the build failed."""
    gpu = B200 if setting.tensor_cores else setting.gpu
    found = _OTHER_GPU.search(output) or _PAIRED_FP32.search(output) or _NEWER_WRAPPER.search(output)
    if gpu and found:
        if not gpu.is_blackwell:
            hardware = ANY_BLACKWELL if gpu.capability >= (9, 0) else "a newer GPU"
            return needs(f"`{found[1]}`", hardware, gpu, emulated=bool(_EMULATED.search(found[1])))
        if f".target '{gpu}'" in output:  # otherwise its own flags ask for less than this GPU has
            return needs(f"`{found[1]}`", "another GPU", gpu)
    if "Unsupported gpu architecture" in output:
        return Obstacle(f"this nvcc cannot build for {gpu}")
    not_found = _NOT_FOUND.search(output)
    if not not_found:
        return None
    header, library = not_found.groups()
    if setting.cutlass and re.match(_CUTLASS, header or ""):
        return None  # CUTLASS is installed, so the entry names a header that it does not have
    name = header or library
    for pattern, advice in _INSTALL_ADVICE.items():
        if re.match(pattern, name):
            return Obstacle(f"it needs {advice.format(name)}")
    return None


def _with_entry_location(line: str, place: Place) -> str:
    found = _LOCATION.match(line)
    if not found:
        return line
    location = _entry_location(found, place) or f"{Path(found['file']).name}:{found['line']}"
    return f"{location}:{line[found.end() :]}"


def _instantiation_site(lines: list[str], error: int, place: Place) -> list[str]:
    """Find the line of the entry that caused an error inside a library's template."""
    found = _LOCATION.match(lines[error])
    if not found or _is_generated(Path(found["file"]), place):
        return []
    # nvcc prints the instantiation chain after the error, and gcc prints it before.
    after = (re.search(r"at line (?P<line>\d+) of (?P<file>/.+)", line) for line in lines[error:])
    before = (_LOCATION.match(line) for line in reversed(lines[:error]) if "required from" in line)
    for site in (*after, *before):
        location = _entry_location(site, place) if site else None
        if location:
            return [f"  from {location}"]
    return []


def _is_generated(file: Path, place: Place) -> bool:
    return any(file.is_relative_to(folder) for folder in (place.folder, place.entry.folder, Path("/tmp")))


def _entry_location(found: re.Match[str], place: Place) -> str | None:
    file = Path(found["file"])
    if not (_is_generated(file, place) and file.is_file()):
        return None
    match = entry_line_of_ptx if file.suffix == ".ptx" else entry_line
    return place.entry.label(file.read_text(errors="replace"), int(found["line"]), match)

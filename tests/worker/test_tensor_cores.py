"""From the runtime's reports to words with the entry's lines."""

import ctypes
import struct

from harness.builds.artefacts import About
from harness.compat.notes import Notes
from harness.compat.tcgen05.faults import PAGE_BYTES, fault_names
from harness.model import bundle
from harness.worker import tensor_cores

CUDA = "void take() {\n    allocate_columns(256);\n}\nvoid kernel() {\n    take(everything);\n}"


def test_a_fault_is_said_once_with_its_file_and_callers(tmp_path, monkeypatch):
    page, notes = ctypes.create_string_buffer(PAGE_BYTES), Notes()
    monkeypatch.setattr(tensor_cores, "map_report_page", lambda: None)
    monkeypatch.setattr(tensor_cores, "PAGE_ADDRESS", ctypes.addressof(page))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "submission.py").write_text(bundle.join("import os\nlaunch_it(now)", {"kernel.cu": CUDA}))
    faults = tensor_cores.TensorCoreFaults(notes)
    sites = {"1": ("tcgen05.alloc", [2, 5]), "2": ("tcgen05.ld", [7]), "3": ("tcgen05.ld", [7])}
    faults.built("mine", [About(sites=sites, source=f"{CUDA}\nlaunch_it(now)")])
    for place, (name, site) in enumerate([("never_written", 2), ("never_written", 3), ("never_freed", 1)]):
        struct.pack_into("4I", page, 16 * place, fault_names().index(name), site, 256, place)
    failure = faults.collect()
    assert failure.verdict == "crashed" and faults.collect() is None
    assert failure.reason.startswith("tcgen05.alloc at kernel.cu:2 (called from kernel.cu:5) took")
    assert [text.partition(" reads")[0] for text in notes.diagnoses] == ["tcgen05.ld at line 2"]

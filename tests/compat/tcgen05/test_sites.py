"""The lines of an entry that a fault is reported at."""

from harness.compat.tcgen05.sites import SourceLines, without_library_lines

ENTRY = """class Gemm:
    def kernel(self):
        pipeline.wait()
        cute.gemm()
"""
PTX = """.loc 1 3 12
mbarrier.try_wait;
.loc 1 4 4
tcgen05.mma;
.file 1 "submission.py"
"""


def lines_of(ptx, instruction):
    return SourceLines(ptx, {"1"}).at(ptx.index(instruction))


def test_a_line_of_the_dsls_library_is_not_given_as_the_entrys():
    ptx = without_library_lines(PTX, ENTRY)
    assert (lines_of(ptx, "mbarrier"), lines_of(ptx, "tcgen05")) == ([], [4])


def test_a_release_that_names_its_librarys_files_is_believed():
    ptx = PTX + '.file 2 "pipeline.py"\n'
    assert without_library_lines(ptx, ENTRY) == ptx

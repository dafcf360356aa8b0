import pytest

from harness.compat.targets import B200, Target, choose
from tests.cuda_entries import BLACKWELL, IMPORTS, LAUNCH, check, cuda_entry, gemv_source, needs_nvcc
from tests.support import assert_verdict, entry

HOPPER = Target.of((9, 0))
SPELLINGS = [
    "-gencode=arch=compute_100a,code=sm_100a",
    "-gencode arch=compute_100a,code=sm_100a",
    "--generate-code=arch=compute_100a,code=[sm_100a,compute_100a]",
    "-arch=sm_100a",
    "--gpu-architecture sm_100a",
    "-arch=compute_100a -code=sm_100a",
    "-O3 --ptxas-options=--gpu-name=sm_100a",
    "-gencode=arch=compute_100a,code=sm_100a -Xptxas -v,--gpu-name=sm_100a",
]


def chosen(flags, gpu, **options):
    choice = choose(flags.split(), gpu, **options)
    return " ".join(choice.arguments), str(choice.moved_from or "")


@pytest.mark.parametrize("flags", SPELLINGS)
@pytest.mark.parametrize("capability", [(8, 9), (9, 0), (10, 0), (10, 3), (12, 0)])
def test_every_spelling_ends_as_the_devices_own_target(flags, capability):
    gpu = Target.of(capability)
    arguments, moved_from = chosen(flags, gpu)
    assert set(Target.named_in(arguments)) == {gpu} and arguments.count("-gencode") == 1
    assert moved_from == ("" if gpu == B200 else "sm_100a")


@pytest.mark.parametrize(
    ("flags", "gpu", "front_end", "code", "moved_from"),
    [
        ("", HOPPER, "90a", "90a", ""),
        (
            "-gencode=arch=compute_100f,code=sm_100f -gencode=arch=compute_100a,code=sm_100a",
            B200,
            "100a",
            "100a",
            "",
        ),
        ("-arch=native", B200, "100a", "100a", ""),
        ("-arch=sm_80", HOPPER, "80", "90", ""),
        ("-arch=sm_90", HOPPER, "90", "90", ""),
        ("-arch=sm_100f", Target.of((10, 3)), "100f", "100f", ""),
        ("-gencode=arch=compute_90,code=sm_90 -gencode=arch=compute_100,code=sm_100", HOPPER, "90", "90", ""),
        ("-gencode=arch=compute_80,code=compute_80 -arch=sm_100a", HOPPER, "90a", "90a", "sm_100a"),
        ("-gencode=arch=compute_80,code=sm_80", HOPPER, "90a", "90a", "sm_80"),
        ("-gencode=arch=compute_90a,code=sm_90a", B200, "100a", "100a", "sm_90a"),
        ("-arch=sm_89a", Target.of((8, 9)), "89", "89", "sm_89a"),
    ],
)
def test_a_target_that_runs_here_is_kept(flags, gpu, front_end, code, moved_from):
    assert chosen(flags, gpu) == (f"-gencode=arch=compute_{front_end},code=sm_{code}", moved_from)


def test_other_flags_are_left_alone():
    flags = "-DSM=sm_100 -I/opt/sm_100a -maxrregcount=100 -Xcompiler -march=native"
    assert chosen(flags, HOPPER) == (f"{flags} -gencode=arch=compute_90a,code=sm_90a", "")


SOURCE = gemv_source(**BLACKWELL["cvt.rn.f16x2.e2m1x2"])
FROM_DEVICE = "['-gencode=arch=compute_{0}{1}a,code=sm_{0}{1}a'.format(*torch.cuda.get_device_capability())]"
FROM_A_FILE = f"""{IMPORTS}import tempfile
file = tempfile.mkdtemp() + '/kernel.cu'
open(file, 'w').write(r'''{SOURCE}''')
lib = ctypes.CDLL(load('small', [file], extra_cuda_cflags=['-arch=sm_100a'], is_python_module=False))
"""
# By name: the entry, and whether it names the B200.
ENTRIES = {flags: (cuda_entry(SOURCE, flags.split()), True) for flags in SPELLINGS} | {
    "two flags in one item": (cuda_entry(SOURCE, [SPELLINGS[1]]), True),
    "not at all": (cuda_entry(SOURCE, []), False),
    "arch list": (cuda_entry(SOURCE, [], "os.environ['TORCH_CUDA_ARCH_LIST'] = '10.0a'"), True),
    "nvcc's variable": (cuda_entry(SOURCE, [], "os.environ['NVCC_APPEND_FLAGS'] = '-arch=sm_100a'"), True),
    "from the device": (cuda_entry(SOURCE, FROM_DEVICE), False),
    "load": (entry(LAUNCH, FROM_A_FILE), True),
}


@needs_nvcc
@pytest.mark.parametrize("name", ENTRIES)
@pytest.mark.slow
def test_each_spelling_compiles_for_hopper(cpu, name):
    source, names_b200 = ENTRIES[name]
    compiled = check(cpu, source, HOPPER, name="spellings")
    assert_verdict(compiled, "built")
    assert ".target sm_90a" in compiled.extensions[0].ptx[0]
    assert ("sm_100a built as sm_90a" in compiled.notes.rewrites) is names_b200


@pytest.mark.gpu
@pytest.mark.parametrize("name", ENTRIES)
def test_each_spelling_passes(gpu, name):
    source, names_b200 = ENTRIES[name]
    run = gpu.run(source, mode="test")
    assert_verdict(run, "passed")
    assert ("retarget" in run.emulated) is (names_b200 and gpu.judge.device.target != B200)

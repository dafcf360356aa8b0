import pytest

from harness.model import bundle
from harness.submission.constants import definitions_of, with_values


def changed(source, **values):
    return with_values(source, {name: definitions_of(name, source) for name in values}, values)


@pytest.mark.parametrize(
    "template",
    [
        "é = 'é'; N = <4>  # four\ndef f():\n    N = 1\n",
        "N: tl.constexpr = <4>",
        "N = tl.constexpr(<4>)",
        "M, N = 2, <2 * M>",
        'CUDA = r"""\nconstexpr int M = max(1, 2), N = <max(M, 3)>, NN = 4;  // N = 1;\n"""',
        'CUDA = """\n#define N <(2 + 2)>  // four\n#define NN 4\n#define F(N) N\n"""',
        'CUDA = """static const unsigned N=<4u>;"""',
        'CUDA = """\nconstexpr int N = <4>;\nvoid f() {\n    const int N = 1;\n}\n"""\nN = <4>',
        'CUDA = """\nnamespace own {\n    constexpr int N = <4>;\n}\n"""',
        'N = <4>\nCUDA = f"""\nconstexpr int N = {N};\n#define N {N}\n"""',
        'FLAGS = ["-O3", "-DN=<4>", "-DNN=4"]',
        bundle.join("x = 1", {"kernel.cu": "#define N <4>\n", "sizes.py": "N = <4>\n"}),
    ],
)
def test_a_constant_gets_another_value_and_nothing_else_changes(template):
    parts = [part.partition(">") for part in template.split("<")]
    source = template.replace("<", "").replace(">", "")
    assert changed(source, N="16") == parts[0][0] + "".join(f"16{after}" for _, _, after in parts[1:])


def test_values_are_spelled_as_each_language_needs_and_lines_keep_their_numbers():
    source = 'FAST = False\nKIND = "a"\nN = max(\n    1, 2)\nCUDA = """\nconstexpr bool FAST = false;\n"""'
    expected = 'FAST = True\nKIND = \'b\'\nN = (3\n)\nCUDA = """\nconstexpr bool FAST = true;\n"""'
    assert changed(source, FAST="true", KIND="b", N="3") == expected


@pytest.mark.parametrize(
    "source",
    [
        "def f():\n    N = 1",
        "# N = 4",
        "def (",
        '"""\nvoid f() {\n    const int N = 1;\n}\nvoid g() {\n    const int N = 2;\n}"""',
    ],
)
def test_what_is_no_top_level_constant_is_not_found(source):
    assert definitions_of("N", source) == []

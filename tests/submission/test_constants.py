import pytest

from harness.common.errors import UsageError
from harness.model import bundle
from harness.submission.constants import definitions_of, has_value, with_values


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
        "N = <4>\nif is_h200():\n    N = <8>\ntry:\n    N = <int(setting())>\nexcept KeyError:\n    pass",
        "N = <4>\nN = max(N, 3)\nN *= 2\nsizes = [N for N in (1, 2)]\nclass Own:\n    N = 1",
        '"""Notes.\nconstexpr arguments.\n"""\nN = <4>  # one; two\n# FLAGS = ["-DN=2"]\n# define N below',
        'N = <4>\nCUDA = """\nvoid f() {\n    constexpr int N = <4>;\n}\n"""',
        'CUDA = """/*\nconstexpr int N = 2;\n*/\nnamespace own {\n    constexpr int N = <4>;\n}"""',
        'CUDA = """void f() { const int N = <4>; }\nvoid g() { const int N = <4>; }"""',
        '"""\nconstexpr int N = 2;\n"""\nCUDA = "constexpr int M = 1; constexpr int N{<4>};"',
        'CUDA = ("#include [a]\\n#define N <4>\\n" "int const M = 1,\\n N = <4>;\\n")',
        'CUDA = f"""namespace a {{\nconst int M = {m // 2}, N = <4>;\n}}\nf() {{ const int N = 1; }}"""',
        'CUDA = """#ifndef N\n#define N <4>\n#endif\nint x = -DN;"""\nFLAGS = "-O3 -DN=<8>".split()',
        "N = <4>\nif __name__ == '__main__':\n    M, N = x.shape",
        'N = <4>\nFLAGS = ["-DN=" + str(N), "-DN=%d" % N, "-DN={n}".format(n=N)]',
        'CUDA = """constexpr int M = 1\'024, N = <1\'024>;\n#define N <1\'024>"""',
        bundle.join("x = 1", {"kernel.cu": "#define N <4>\n", "sizes.py": "N = <4>\n"}),
    ],
)
def test_a_constant_gets_another_value_and_nothing_else_changes(template):
    parts = [part.partition(">") for part in template.split("<")]
    source = template.replace("<", "").replace(">", "")
    assert changed(source, N="16") == parts[0][0] + "".join(f"16{after}" for _, _, after in parts[1:])


@pytest.mark.parametrize(
    "before",
    [
        '#define CHECK(x) TORCH_CHECK(x.is_cuda(), #x " must be on the GPU")',
        "#define TWICE(x) do { \\\n    x; x; \\\n} while (0)",
        "\\",
        "void f() {}",
        "DECLARE(const float, a)",
        "template <typename T, const int M = 2>",
        'const char* files = "a/*"; void f() { g("https://example.org"); }',
    ],
)
def test_no_line_before_a_constant_hides_it(before):
    source = f'N = 1\nCUDA = r"""{before}\nconstexpr int N = 2;\n"""'
    assert changed(source, N="16") == source.replace("N = 1", "N = 16").replace("N = 2", "N = 16")


def test_values_are_spelled_as_each_language_needs_and_lines_keep_their_numbers():
    source = 'FAST = False\nKIND = "a"\nN = max(\n    1, 2)\nCUDA = """\nconstexpr bool FAST = false;\n"""'
    expected = 'FAST = True\nKIND = \'b\'\nN = (3\n)\nCUDA = """\nconstexpr bool FAST = true;\n"""'
    assert changed(source, FAST="true", KIND="b", N="3") == expected


@pytest.mark.parametrize(
    "source",
    [
        "def f():\n    N = 1",
        "# N = 4",
        'CUDA = "void f(const int m, const int N = 4); const float g(int N = 4);"',
        'CUDA = "// constexpr int N = 4;"',
    ],
)
def test_what_is_no_top_level_constant_is_not_found(source):
    assert definitions_of("N", source) == []


@pytest.mark.parametrize(
    ("source", "phrase"),
    [
        ("N = 4\ndef (", "not valid Python: line 2"),
        ("M = N = 4", "line 1 sets it"),
        ("N = 4\nM, N = sizes()", "line 2 sets it"),
        ("N = 4\nfor N in (1, 2):\n    pass", "line 2 sets it"),
        ("N = 4\ndef tune():\n    global N\n    N = 8", "line 4 sets it"),
        ('CUDA = "#define N 4"\nFLAGS = [f"-DN={size}"]', "line 2 sets it"),
        ('CUDA = "#define N 4"\nFLAGS = ["-DN=" + size]', "line 2 sets it"),
        ('N = 4\nFLAGS = [f"-DN={size}"]', "line 2 sets it"),
        ('N = 4\nFLAGS = ["-DN=" + size]', "line 2 sets it"),
        ('CUDA = "#define N 0"\nFLAGS = ["-DN"]', "line 2 sets it"),
        ('CUDA = "constexpr int N = " + size + ";"', "line 1 sets it"),
        (bundle.join("x = 1", {"a.h": "\n#define N 1 + \\\n 2"}), "line 2 of a.h sets it"),
        ('CUDA = """void f() { const int N = 1; }\nvoid g() { const int N = 2; }"""', "line 1 and line 2"),
    ],
)
def test_a_constant_whose_variants_might_not_be_what_they_say_is_refused(source, phrase):
    with pytest.raises(UsageError, match=phrase):
        definitions_of("N", source)


@pytest.mark.parametrize(
    ("source", "value"),
    [('N = "slow"', "slow"), ('CUDA = "#define N (1)"', "1"), ("N = True", "true"), ("N = None", "None")],
)
def test_the_files_own_value_is_known_however_it_is_spelled(source, value):
    assert has_value(definitions_of("N", source), value)
    assert not has_value(definitions_of("N", source), "2")


@pytest.mark.parametrize(("value", "spelled"), [("None", "None"), ("False", "False"), ("none", "'none'")])
def test_pythons_own_words_are_not_quoted_where_a_string_stood(value, spelled):
    assert changed('N = "fast"', N=value) == f"N = {spelled}"

import random

import pytest

from exegesis import Binary, ExegesisError, control_flow
from exegesis.source.binary.demangle import without_signature
from tests.compiling import compiled

pytestmark = pytest.mark.gcc

PROGRAM = "int square(int x) { return x * x; } int main(int n, char **v) { return square(n); }"
CXX = """
namespace geo { int area(int x) { return x * x; } double area(double x) { return x + x; }
                template <class T> T twice(T x) { return x + x; } template long twice(long);
                struct Box { int operator()(int) const; }; int Box::operator()(int x) const { return -x; } }
"""
VERSIONS = """
int old(void) { return 1; } int current(void) { return 2; }
__asm__(".symver old, answer@V1; .symver current, answer@@V2");
static int fast(int x) { return 3 * x; } static int slow(int x) { return 5 * x; }
int flag; static void *pick(void) { return flag ? fast : slow; }
int scale(int) __attribute__((ifunc("pick")));
"""


@pytest.fixture(scope="module")
def object_file(tmp_path_factory):
    return compiled(tmp_path_factory.mktemp("object"), PROGRAM, "-O1", "-c")


@pytest.mark.parametrize(
    "flags", ["-c", "-c -ffunction-sections", "-pie -fPIE", "-no-pie", "-shared -fPIC -s", "-c -g"]
)
def test_each_kind_of_file_gives_the_same_code(tmp_path, flags):
    binary = Binary(compiled(tmp_path, PROGRAM, "-O1", "-fcf-protection=none", *flags.split()))
    assert {"square", "main"} <= {function.name for function in binary.functions}
    [only] = control_flow(binary, "square").blocks
    assert list(map(str, only.lines)) == ["imul edi, edi", "mov eax, edi", "ret"]
    assert binary.function(hex(only.address)).name == "square"


def test_cxx_names(tmp_path):
    binary = Binary(compiled(tmp_path, CXX, "-O1", "-c", suffix=".cc"))
    assert binary.function("geo::area(double)") == binary.function("_ZN3geo4areaEd")
    assert binary.function("geo::twice<long>").demangled == "long geo::twice<long>(long)"
    assert binary.function("geo::Box::operator()").name == "_ZNK3geo3BoxclEi"
    with pytest.raises(ExegesisError, match=r"(?s)2 functions are named.*geo::area\(int\)"):
        binary.function("geo::area")
    with pytest.raises(ExegesisError, match="did you mean geo::twice<long>"):
        binary.function("twice")


@pytest.mark.parametrize(
    ("spelt", "short"),
    [
        ("std::pair<int, int> f<void (int)>(int) const", "f<void (int)>"),
        ("(anonymous namespace)::f(int)", "(anonymous namespace)::f"),
        ("A::operator<(A const&)", "A::operator<"),
        ("operator new(unsigned long)", "operator new"),
        ("plain", "plain"),
    ],
)
def test_a_name_without_its_signature(spelt, short):
    assert without_signature(spelt) == short


@pytest.mark.parametrize("strip", [[], ["-s"]])
def test_versions_and_indirect_functions(tmp_path, strip):
    (tmp_path / "map").write_text("V1 { global: answer; scale; local: *; }; V2 { global: answer; } V1;")
    flags = ["-O1", "-shared", "-fPIC", f"-Wl,--version-script={tmp_path / 'map'}", *strip]
    binary = Binary(compiled(tmp_path, VERSIONS, *flags))

    def text(name):
        return "; ".join(map(str, control_flow(binary, name).blocks[0].lines))

    assert "mov eax, 2" in text("answer") == text("answer@@V2") == text("answer@V2")
    assert "mov eax, 1" in text("answer@V1")
    [note] = control_flow(binary, "scale").notes
    implementations = note.partition("ask for one of ")[2].removesuffix(".").split(", ")
    assert len(implementations) == 2
    assert "[rdi + 2*rdi]" in " ".join(map(text, implementations))


def test_a_name_that_is_near_none_of_a_few_gets_them_all(object_file):
    with pytest.raises(ExegesisError, match=r"no function 'zq'; it has .*square"):
        Binary(object_file).function("zq")


def test_an_unknown_function_gets_the_nearest_names(object_file):
    with pytest.raises(ExegesisError, match="no function 'sqare'; did you mean square"):
        Binary(object_file).function("sqare")
    with pytest.raises(ExegesisError, match="no code at 0x9000"):
        Binary(object_file).function("0x9000")


def test_an_import_is_not_a_function(tmp_path):
    binary = Binary(compiled(tmp_path, "int g(void); int f(void) { return g(); }", "-c"))
    with pytest.raises(ExegesisError, match="only refers to 'g'"):
        binary.function("g")


def test_a_stripped_program_has_addresses_but_no_names(tmp_path):
    square = Binary(compiled(tmp_path, PROGRAM, "-O1")).function("square")
    stripped = Binary(compiled(tmp_path, PROGRAM, "-O1", "-s"))
    with pytest.raises(ExegesisError, match="is stripped"):
        stripped.function("square")
    assert stripped.function(hex(square.address)).size == square.size


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: b"", "is not an ELF file"),
        (lambda data: b"!<arch>\n" + data, "is an archive"),
        (lambda data: data[:18] + b"\xb7" + data[19:], "is for 64-bit AArch64, not for x86-64"),
        (lambda data: data[:30], "is truncated"),
        (lambda data: data[:-1], "is truncated"),
        (lambda data: data[:40] + bytes(8) + data[48:60] + bytes(4) + data[64:], "stripped even of"),
    ],
)
def test_a_bad_file_names_its_fault(tmp_path, object_file, change, message):
    (tmp_path / "bad").write_bytes(change(object_file.read_bytes()))
    with pytest.raises(ExegesisError, match=message):
        Binary(tmp_path / "bad")


def test_damage_never_gives_another_exception(tmp_path, object_file):
    generator = random.Random(0)
    refused = 0
    for _ in range(300):
        data = bytearray(object_file.read_bytes())
        for _ in range(4):
            data[generator.randrange(4, len(data))] = generator.choice([1, 9, 255])
        (tmp_path / "bad").write_bytes(data)
        try:
            binary = Binary(tmp_path / "bad")
            for function in binary.functions:
                control_flow(binary, function)
        except ExegesisError:
            refused += 1
    assert 0 < refused < 300

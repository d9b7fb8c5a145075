"""Which part of the source may import which. docs/development.md describes the layers."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import nbopt

PACKAGE = Path(nbopt.__file__).parent
SOURCES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): ast.parse(path.read_text("utf-8"))
    for path in PACKAGE.rglob("*.py")
}
PAPERS = sorted(path.stem for path in PACKAGE.glob("kernels/[a-z]*.py"))
FAMILIES = {
    "crf": {"fcrf", "hocrf", "torch"},
    "hypergraph": {"hypergraph", "io", "laplacian", "sparsify"},
    "submodular": {"curvature", "ksubmodular", "lattice", "objectives"},
}
# A paper may use these others, but only through their public modules.
BUILDS_ON = {"csdpp": {"fmeasure"}, "io": {"hocrf"}, "sparsify": {"laplacian"}, "torch": {"cvar", "hocrf"}}
SHARED = "_types|_compiler|_core|_numeric"


def imports(module, *, at_top=False):
    for node in SOURCES[module].body if at_top else ast.walk(SOURCES[module]):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def strays(modules, allowed, **options):
    """The imports that do not match `allowed`, in the modules that match `modules`."""
    found = [module for module in SOURCES if re.match(modules, module)]
    assert found
    return [
        (each, name) for each in found for name in imports(each, **options) if not re.match(allowed, name)
    ]


def ours(names):
    return rf"(?!nbopt\.)|nbopt\.({names})\b"


def test_only_the_compiler_layer_knows_the_insides_of_numba_and_llvm():
    insides = r"llvmlite|numba\.(core|misc|np|cpython|cuda\.\w+\.)|numba\.extending\.intrinsic"
    assert strays(r"(?!nbopt\._compiler)", rf"(?!{insides})") == []


@pytest.mark.parametrize(
    ("layer", "below"), [("_compiler", "_types"), ("_core", "_types|_compiler"), ("_numeric", SHARED)]
)
def test_shared_code_knows_no_paper(layer, below):
    assert strays(rf"nbopt\.{layer}", ours(f"{layer}|{below}")) == []


def test_kernels_import_only_what_nopython_code_needs():
    standard = "math|typing|collections|types|importlib|functools|itertools"
    allowed = rf"({standard}|numpy|numba|nbopt\.(kernels|_types|_compiler|_numeric|_impl))\b"
    assert strays(r"nbopt\.kernels\.|.*_kernels$", allowed) == []


def test_the_public_kernels_folder_holds_nothing_else():
    assert sorted(path.stem for path in PACKAGE.glob("kernels/*.py")) == ["__init__", *PAPERS]


@pytest.mark.parametrize("owner", sorted({*PAPERS, *FAMILIES, "io", "objectives", "torch"}))
def test_no_paper_reaches_into_the_folder_of_another(owner):
    families = {family for family, members in FAMILIES.items() if owner in members}
    public = {owner, *BUILDS_ON.get(owner, ()), *(families & {"hypergraph"})}
    public |= {"objectives"} if owner == "submodular" else set()
    allowed = rf"{SHARED}|_impl\.({'|'.join({owner, *families})})|(kernels\.)?({'|'.join(public)})"
    assert strays(rf"nbopt\.(_impl\.|kernels\.)?{owner}\b", ours(allowed)) == []


def test_there_is_no_import_cycle():
    """Imports inside functions, and those for annotations, count too."""

    def home(name):
        return name if name in SOURCES else name.rpartition(".")[0]

    TopologicalSorter({module: set(map(home, imports(module))) for module in SOURCES}).prepare()


def test_optional_packages_are_imported_only_when_they_are_used():
    optional = r"arff|dask|distributed|matplotlib|networkx|torch|xgi|numba\.cuda|nbopt\..*\.(cuda|dask)"
    assert strays(r"(?!.*\.(cuda|dask|torch)\b)", rf"(?!({optional})\b)", at_top=True) == []

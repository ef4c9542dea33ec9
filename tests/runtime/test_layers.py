"""The C and Python sources keep to the layers of docs/architecture.md."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

import gpureduce

ROOT = Path(__file__).parents[2]
LAYERS = [
    "base",
    "numeric",
    "expr",
    "threads",
    "reducers",
    "plan",
    "cpu",
    "device",
    "host",
    "engine",
    "xla",
    "python",
]
SOURCES = {
    path.relative_to(ROOT / top): path.read_text("utf-8")
    for top in ("csrc", "cuda")
    for path in (ROOT / top).rglob("*")
    if path.suffix in (".c", ".h", ".cu", ".cuh")
}


def includes(path):
    return [Path(name) for name in re.findall(r'^#include "(.*)"', SOURCES[path], re.MULTILINE)]


def layer(path):
    """The arguments of the kernels lie beside the two folders that share them."""
    return LAYERS.index(path.parts[0] if len(path.parts) > 1 else "device")


def test_a_layer_includes_only_those_below_it():
    upward = [
        (path, used) for path in SOURCES for used in includes(path) if layer(used) > layer(path)
    ]
    assert not upward
    assert [str(path) for path in SOURCES if "<Python.h>" in SOURCES[path]] == ["python/binding.h"]


def test_no_circle_between_files():
    """A source and its header count as one."""
    uses = {}
    for path in SOURCES:
        own = path.with_suffix("")
        uses.setdefault(own, set()).update(
            {used.with_suffix("") for used in includes(path)} - {own}
        )
    assert len(list(TopologicalSorter(uses).static_order())) == len(uses) > 50


def test_few_files_name_an_accumulator():
    names = re.findall(r"^ +X\((GR_\w+),", SOURCES[Path("reducers/table.h")], re.MULTILINE)
    naming = re.compile(rf"\b({'|'.join(names)})\b")
    outside = [
        path for path in SOURCES if "reducers" not in path.parts and naming.search(SOURCES[path])
    ]
    assert 0 < len(outside) <= 5, outside


PYTHON_LAYERS = [
    "_core",
    "_base",
    "_arrays",
    "_map",
    "_rewrites",
    "_chunked",
    "_autodiff",
    "_api",
    "_integrations",
    "_dispatch",
]
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "gpureduce").rglob("*.py")
}
# Dynamo reads a stub in the place of each function, and only then may PyTorch be imported.
DYNAMO_STUB = ("gpureduce._base.public", "gpureduce._integrations.torch.dynamo")


def imports(module):
    """Return our modules that one imports, at its top or inside a function."""
    found = set()
    for node in ast.walk(ast.parse(MODULES[module].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            found.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            inner = (f"{node.module}.{alias.name}" for alias in node.names)
            found.update(n if n in MODULES or n.endswith("._core") else node.module for n in inner)
    return {
        name for name in found if name.startswith("gpureduce") and (module, name) != DYNAMO_STUB
    }


def python_layer(module):
    """What lies beside the folders is what users import, and is above them all."""
    top = (*module.split("."), "")[1]
    return PYTHON_LAYERS.index(top) if top in PYTHON_LAYERS else len(PYTHON_LAYERS)


def test_a_python_layer_imports_only_those_below_it():
    edges = [(module, used) for module in MODULES for used in imports(module)]
    assert not [edge for edge in edges if python_layer(edge[1]) > python_layer(edge[0])]
    folders = {path.parent.name for path in ROOT.glob("gpureduce/*/__init__.py")}
    assert folders == set(PYTHON_LAYERS[1:-1])


def test_no_circle_between_python_modules():
    uses = {module: imports(module) for module in MODULES}
    assert len(list(TopologicalSorter(uses).static_order())) > 100


def test_public_names_report_the_package_as_their_module():
    names = set(gpureduce.__all__) - {"__version__"}
    assert {getattr(gpureduce, name).__module__ for name in names} == {"gpureduce"}

"""The C sources keep to the layers of docs/architecture.md."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[2]
LAYERS = [
    "base",
    "numeric",
    "expr",
    "threads",
    "acc",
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
    names = re.findall(r"^ +X\((GR_\w+),", SOURCES[Path("acc/table.h")], re.MULTILINE)
    naming = re.compile(rf"\b({'|'.join(names)})\b")
    outside = [path for path in SOURCES if "acc" not in path.parts and naming.search(SOURCES[path])]
    assert 0 < len(outside) <= 5, outside

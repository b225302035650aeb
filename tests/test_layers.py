"""Imports point one way, as docs/architecture.md says."""

import ast
import graphlib

from helpers import ROOT

LAYERS = [
    "",
    "kernels",
    "kaldi",
    "features",
    "acoustic",
    "adaptation verification",
    "evaluation",
    "cli",
]
RANKS = {package: rank for rank, layer in enumerate(LAYERS) for package in layer.split(" ")}


def imports_by_module():
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "pyspk").rglob("*.py")
    }
    found = {}
    for module in paths.keys() - {"pyspk", "pyspk.__main__"}:  # the doors into the package
        names = set()
        for node in ast.walk(ast.parse(paths[module].read_text())):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, module
                members = {f"{node.module}.{alias.name}" for alias in node.names}
                names |= members & paths.keys() or {node.module}
        found[module] = names
    return found


def package_of(module):
    name = [*module.split("."), ""][1]
    return name if (ROOT / "pyspk" / name).is_dir() else ""


def test_no_package_imports_one_above_or_beside_it():
    for module, names in imports_by_module().items():
        ours = package_of(module)
        for name in names:
            if name.partition(".")[0] == "pyspk" and (theirs := package_of(name)) != ours:
                assert RANKS[theirs] < RANKS[ours], f"{module} imports {name}"


def test_no_modules_import_each_other_in_a_circle():
    imports = imports_by_module()
    del imports["pyspk.kernels"]  # it names its modules, and loads each on first use
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) > 100


def test_only_kernels_import_numba():
    for module, names in imports_by_module().items():
        assert package_of(module) == "kernels" or not any("numba" in name for name in names), module

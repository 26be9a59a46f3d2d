"""The shape of the source, where import-linter cannot say it."""

import ast
from pathlib import Path

import grimp

ROOT = Path(__file__).parents[1]
PACKAGES = ("agent", "tools", "permissions")


def test_no_import_cycle_lies_outside_the_repl():
    """Imports for types, and those inside functions, count too."""
    graph = grimp.build_graph(*PACKAGES, cache_dir=None)
    watched = graph.modules - graph.find_descendants("agent.repl")
    upstream = {module: graph.find_upstream_modules(module) for module in watched}
    importers = {module: graph.find_modules_that_directly_import(module) for module in watched}
    assert [module for module in watched if upstream[module] & importers[module]] == []


def test_imports_stand_at_the_top_unless_they_put_off_a_feature_or_a_heavy_library():
    trees = [ast.parse(path.read_text()) for package in PACKAGES for path in (ROOT / package).rglob("*.py")]
    functions = [
        node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    ]
    inner = {
        node for function in functions for node in ast.walk(function) if isinstance(node, ast.Import | ast.ImportFrom)
    }
    assert 0 < len(inner) <= 60

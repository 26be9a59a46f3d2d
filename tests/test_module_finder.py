import pkgutil
from importlib.machinery import PathFinder

import pytest

import agent
import permissions
import tools
from agent.cli.module_finder import ModuleFinder


def facts(spec):
    return spec.name, spec.origin, spec.cached, spec.parent, spec.submodule_search_locations, spec.loader


def modules_under(name, folders):
    for module in pkgutil.iter_modules(folders, f"{name}."):
        yield module.name, folders
        if module.ispkg:
            yield from modules_under(module.name, PathFinder.find_spec(module.name, folders).submodule_search_locations)


@pytest.mark.parametrize("package", [agent, tools, permissions])
def test_every_module_is_found_as_python_finds_it(package):
    modules = list(modules_under(package.__name__, package.__path__))
    assert len(modules) > 10
    for name, folders in modules:
        assert facts(ModuleFinder().find_spec(name, folders)) == facts(PathFinder.find_spec(name, folders))


@pytest.mark.parametrize(
    ("name", "folders"), [("agent", None), ("agent.missing", agent.__path__), ("agents.text", agent.__path__)]
)
def test_anything_else_is_left_to_python(name, folders):
    assert ModuleFinder().find_spec(name, folders) is None

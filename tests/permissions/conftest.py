import pytest

from tests.permissions.scene import Scene


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    """Shared, so tests leave it as it is."""
    return Scene(tmp_path_factory.mktemp("scene").resolve())


@pytest.fixture
def own_scene(tmp_path):
    return Scene(tmp_path.resolve() / "scene")

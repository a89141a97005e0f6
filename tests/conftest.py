"""One back end serves the whole session: `pytest --arch vulkan` runs the GPU schedule."""

import pytest
from small_scenes import ball, write_scene

from taichi_nerf import api
from taichi_nerf.runtime import storage as storage_module
from taichi_nerf.runtime.storage import Storage


def pytest_addoption(parser):
    parser.addoption("--arch", default="cpu", choices=["cpu", "cuda", "vulkan", "metal"])


def pytest_configure(config):
    config.addinivalue_line("markers", "once: too slow for software Vulkan, or needs no device")


def pytest_collection_modifyitems(config, items):
    if config.getoption("--arch") != "cpu":
        config.hook.pytest_deselected(items=[i for i in items if i.get_closest_marker("once")])
        items[:] = [item for item in items if not item.get_closest_marker("once")]


@pytest.fixture(scope="session", autouse=True)
def arch(request):
    return api.use_device(request.config.getoption("--arch"))


@pytest.fixture(scope="module")
def recycled_fields():
    """Trainers with the same settings share their fields in turn, and so compile only once."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(storage_module, "FREEING_ARCHS", ())
        yield
        storage_module._spare_fields.clear()


@pytest.fixture
def storage():
    owned = Storage()
    yield owned
    owned.close()


@pytest.fixture(scope="session")
def ball_folder(tmp_path_factory):
    return write_scene(tmp_path_factory.mktemp("ball"), ball())

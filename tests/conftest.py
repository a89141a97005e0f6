"""One back end serves the whole session: `pytest --arch vulkan` runs the GPU schedule."""

from collections import defaultdict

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


@pytest.fixture(scope="session")
def spare_fields():
    return defaultdict(list)


@pytest.fixture(scope="module")
def recycled_fields(arch, spare_fields):
    """Trainers of all modules that ask for this share their fields in turn, as they do on Vulkan.

    A kernel over the same fields is compiled only once. Other modules really free their fields.
    """
    with pytest.MonkeyPatch.context() as patch:
        if arch in storage_module.FREEING_ARCHS:
            patch.setattr(storage_module, "FREEING_ARCHS", ())
            patch.setattr(storage_module, "_spare_fields", spare_fields)
        yield


@pytest.fixture
def storage():
    owned = Storage()
    yield owned
    owned.close()


@pytest.fixture(scope="session")
def ball_folder(tmp_path_factory):
    return write_scene(tmp_path_factory.mktemp("ball"), ball())

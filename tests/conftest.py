"""One back end serves the whole session: `pytest --arch vulkan` runs the GPU schedule.

`pytest --guards` catches kernels that go out of range in any test, at the cost of compiling anew.
"""

from collections import defaultdict

import pytest
from guards import bounds_checks, guard_padding
from small_scenes import ball, write_scene

from taichi_nerf import api
from taichi_nerf.runtime import storage as storage_module
from taichi_nerf.runtime.storage import Storage


def pytest_addoption(parser):
    parser.addoption("--arch", default="cpu", choices=["cpu", "cuda", "vulkan", "metal"])
    parser.addoption("--guards", action="store_true", help="catch kernels that go out of range")


def pytest_configure(config):
    config.addinivalue_line("markers", "once: too slow for software Vulkan, or needs no device")
    config.addinivalue_line("markers", "guarded: this module is guarded even without --guards")


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        return config.getoption("--arch") == "cpu" or not item.get_closest_marker("once")

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)


@pytest.fixture(scope="session", autouse=True)
def arch(request):
    return api.use_device(request.config.getoption("--arch"))


@pytest.fixture(
    scope=lambda config, **_: "session" if config.getoption("--guards") else "module", autouse=True
)
def guard(request, arch):
    """What raises `OutOfRange` if a kernel has strayed since its last call; None if unguarded."""
    if request.config.getoption("--guards") or request.node.get_closest_marker("guarded"):
        with (guard_padding if arch in ("vulkan", "metal") else bounds_checks)() as verify:
            yield verify
    else:
        yield None


@pytest.fixture(autouse=True)
def stays_in_range(guard):
    yield
    if guard:
        guard()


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

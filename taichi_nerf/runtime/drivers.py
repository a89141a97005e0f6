"""The GPUs' driver libraries. This imports no Taichi."""

import ctypes
from contextlib import suppress

DRIVERS = {  # in order of preference
    "cuda": ("libcuda.so", "libcuda.so.1", "nvcuda.dll"),
    "metal": ("/System/Library/Frameworks/Metal.framework/Metal",),
    "vulkan": ("libvulkan.so.1", "vulkan-1.dll"),
}


def load_driver(arch: str) -> ctypes.CDLL | None:
    for library in DRIVERS[arch]:
        with suppress(OSError):
            return ctypes.CDLL(library)
    return None


def free_cuda_bytes() -> int | None:
    """On the card that Taichi has started on. None in a thread that has never used it."""
    driver, free, total = load_driver("cuda"), ctypes.c_size_t(), ctypes.c_size_t()
    assert driver
    failed = driver.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total))
    return None if failed else free.value

"""Neural radiance fields in pure Python and Taichi. The Python API is `taichi_nerf.api`."""

import os
import warnings

__version__ = "0.1.0"

# Taichi reads both before it can be given options: no banner, and no call to a version server.
os.environ.setdefault("ENABLE_TAICHI_HEADER_PRINT", "False")
os.environ["TI_SKIP_VERSION_CHECK"] = "ON"
# Python 3.12 and later frown at a docstring of Taichi's, unless the installer has compiled it.
warnings.filterwarnings("ignore", "invalid escape", SyntaxWarning, r".*taichi.tools.image")

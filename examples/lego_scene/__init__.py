"""The sample scene, a brick-built tow truck, and the ray tracer that photographs it.

The scene's exact geometry is the known answer for tests. After `api.use_device()`:

    truck = Tracer(tow_truck())
    truck.bounds                                        # lowest and highest corner
    truck.first_hit(origins, directions)                # distance, normal and shape per ray
    truck.depth(camera_to_world, field_of_view, size)   # view-axis depth per pixel
"""

from .model import tow_truck
from .tracer import Hits, Tracer

__all__ = ["Hits", "Tracer", "tow_truck"]

"""From cameras and pixels to rays in scene space."""

"""Meshes and point clouds: subject -> survey -> fusion -> lattice -> pieces -> surface.

`extract` joins those steps. Until its end, all points and boxes are in scene space.
"""

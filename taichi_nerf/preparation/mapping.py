"""Poses from the view graph, by COLMAP's global mapper (Pan et al. 2024), in two passes.

The draft uses only the surest edges. It finds the focal lengths, and which way each camera faces.
The final pass adds every other edge that agrees with it, which closes loops and removes drift.
"""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pycolmap

from taichi_nerf.preparation.graph import Edge, Geometries, ViewGraph
from taichi_nerf.preparation.workers import progress_bar, threads

# The mapper drops the pictures of a lens beyond these bounds. Its own, 1, is too low for k in a
# long lens, where the same bending of the picture takes a k that grows with the focal's square.
SANE_LENS = {"min_focal_length_ratio": 0.1, "max_focal_length_ratio": 20, "max_extra_param": 50}
# Tracks for each picture: the longest few fix the poses as well as all of them do.
DRAFT = {"track_required_tracks_per_view": 150, "skip_retriangulation": True}
FINAL = {"track_required_tracks_per_view": 300, "retriangulation": SANE_LENS}
MOST_DISAGREEMENT = math.radians(30)  # more than a draft drifts, and less than a false match errs
FEWEST_POINTS = 15  # a picture that sees fewer has a pose, but not one to trust
PICTURES_FOR_FULL_LENS = 15


def draft_models(
    database: Path, graph: ViewGraph, geometries: Geometries
) -> list[pycolmap.Reconstruction]:
    """Also gives the graph's cameras the lenses that were found."""
    _store(database, graph, geometries)
    if not all(camera.has_prior_focal_length for camera in graph.cameras.values()):
        pycolmap.calibrate_view_graph(database, pycolmap.ViewGraphCalibrationOptions(random_seed=0))
    models = _map("Drafting poses", database, DRAFT)
    for model in reversed(models):  # the largest has the last word
        for id in {model.image(image).camera_id for image in model.reg_image_ids()}:
            if not model.camera(id).has_bogus_params(0.2, 20, 1):
                graph.cameras[id].params = model.camera(id).params.tolist()
                graph.cameras[id].has_prior_focal_length = True
    return models


def agreeing(geometries: Geometries, drafts: Sequence[pycolmap.Reconstruction]) -> Geometries:
    """Without the edges whose rotation a draft contradicts."""
    rotations = [
        {id: draft.image(id).cam_from_world().rotation for id in draft.reg_image_ids()}
        for draft in drafts
    ]

    def agrees(edge: Edge) -> bool:
        (a, b), measured = edge, geometries[edge].cam2_from_cam1
        assert measured
        return all(
            measured.rotation.angle_to(drafted[b] * drafted[a].inverse()) < MOST_DISAGREEMENT
            for drafted in rotations
            if a in drafted and b in drafted
        )

    return {edge: geometry for edge, geometry in geometries.items() if agrees(edge)}


def final_models(
    database: Path, graph: ViewGraph, geometries: Geometries
) -> list[pycolmap.Reconstruction]:
    """One for each group of pictures that hangs together, the largest first."""
    _store(database, graph, geometries)
    return _map("Placing cameras", database, FINAL)


def refine_lenses(model: pycolmap.Reconstruction) -> None:
    """Free the principal point and a second term of distortion, where pictures are many enough."""
    shares = Counter(model.image(id).camera_id for id in model.reg_image_ids())
    config = pycolmap.BundleAdjustmentConfig()
    for id in model.reg_image_ids():
        config.add_image(id)
    config.fix_gauge(pycolmap.BundleAdjustmentGauge.TWO_CAMS_FROM_WORLD)
    for id, pictures in shares.items():
        camera = model.camera(id)
        if pictures < PICTURES_FOR_FULL_LENS:
            config.set_constant_cam_intrinsics(id)
        else:
            camera.model, camera.params = pycolmap.CameraModelId.RADIAL, [*camera.params, 0]
    options = pycolmap.BundleAdjustmentOptions(refine_principal_point=True, print_summary=False)
    options.ceres.loss_function_type = pycolmap.LossFunctionType.SOFT_L1
    options.ceres.solver_options.num_threads = threads()
    options.ceres.solver_options.function_tolerance = 1e-5
    with progress_bar("Refining lenses", 1) as bar:
        pycolmap.create_default_bundle_adjuster(options, config, model).solve()
        bar.update()
    model.update_point_3d_errors()


def _store(database: Path, graph: ViewGraph, geometries: Geometries) -> None:
    with pycolmap.Database.open(database) as opened, pycolmap.DatabaseTransaction(opened):
        opened.clear_two_view_geometries()
        for camera in graph.cameras.values():
            opened.update_camera(camera)
        for edge, geometry in geometries.items():
            opened.write_two_view_geometry(*edge, geometry)


def _map(stage: str, database: Path, effort: dict[str, Any]) -> list[pycolmap.Reconstruction]:
    options = pycolmap.GlobalPipelineOptions(num_threads=threads(), random_seed=0, mapper=effort)
    found = pycolmap.ReconstructionManager()
    steps = 2 + options.mapper.ba_num_iterations
    with pycolmap.Database.open(database) as opened, progress_bar(stage, steps) as bar:

        def advance() -> None:  # also Python's chance to notice Ctrl-C
            bar.update(int(bar.n < steps - 1))

        pipeline = pycolmap.GlobalPipeline(options, opened, found)
        pipeline.add_callback(pycolmap.GlobalPipelineCallback.MODEL_UPDATE_CALLBACK, advance)
        pipeline.run()
        bar.update(steps - bar.n)
    models = [found.get(n) for n in range(found.size())]
    for model in models:
        for image in map(model.image, model.reg_image_ids()):
            if image.num_points3D < FEWEST_POINTS:
                model.deregister_frame(image.frame_id)
    return sorted(models, key=lambda model: -model.num_reg_images())

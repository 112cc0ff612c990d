import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import geosurf as gs
from geosurf.anatomy.likeness import check_likeness


@pytest.fixture(scope="module")
def real_maps(real_data):
    """Each real map on fsaverage, with its side and kind."""
    paths = [*(real_data / "thickness/maps").iterdir(), *real_data.glob("subjects/qcache/surf/*")]
    paths += real_data.glob("templates/fsaverage6/surf/?h.[cs]u*")
    kinds = [next((kind for kind in ("curv", "sulc") if kind in path.name), "thickness") for path in paths]
    return [(gs.io.read_map(path), int("rh" in path.name), kind) for path, kind in zip(paths, kinds, strict=True)]


def test_no_real_map_is_refused_even_when_noisy_and_badly_atrophied(real_maps, real_data):
    rng = np.random.default_rng(0)
    patterns = [gs.io.read_map(real_data / f"thickness/{side}.pattern.mgh") for side in ("lh", "rh")]
    for values, side, kind in real_maps:
        assert check_likeness(values, side, kind) > 0.3
        if kind == "thickness":
            values = values[:10_242]
            thinned = values * (1 - 0.6 * patterns[side]) + (values != 0) * rng.normal(0, 0.5, 10_242)
            check_likeness(thinned.astype(np.float32), side, kind)


@pytest.mark.parametrize("kind", ["curv", "sulc"])
def test_a_real_sphere_that_is_registered_to_another_template_is_refused(real_data, kind):
    surf = real_data / "subjects/native/surf"
    operator = gs.Resampler(gs.io.read_surface(surf / "lh.sphere.SD.reg"), gs.Icosphere(5))
    with pytest.raises(gs.InputError, match="not registered to fsaverage"):
        check_likeness(operator(gs.io.read_map(surf / f"lh.{kind}")), 0, kind, resampled=True)


@pytest.mark.parametrize("turn", [(0, 25, 0), (0, 0, 25), (60, 0, 0), (100, -30, 80)])
def test_real_maps_pass_through_a_registered_sphere_and_not_through_a_turned_one(real_maps, turn):
    sphere = gs.Icosphere(5)
    turned = gs.Mesh(sphere.vertices @ Rotation.from_rotvec(turn, degrees=True).as_matrix(), sphere.faces)
    operator = gs.Resampler(turned, sphere)
    for values, side, kind in real_maps:
        check_likeness(values, side, kind, resampled=True)
        with pytest.raises(gs.InputError):
            check_likeness(operator(values[:10_242], values[:10_242] != 0, fill=0), side, kind, resampled=True)


@pytest.mark.parametrize("wall", ["empty", "filled"])
def test_every_real_map_is_refused_for_the_other_side(real_maps, wall):
    for values, side, kind in real_maps:
        given = values if wall == "empty" else np.where(values == 0, values.mean(), values)
        with pytest.raises(gs.InputError, match="left and right swapped"):
            check_likeness(given, 1 - side, kind)


def test_every_real_map_is_refused_in_another_order(real_maps):
    other = trimesh.creation.icosphere(5)
    reorder, rng = gs.Resampler(gs.Icosphere(5), gs.Mesh(other.vertices, other.faces)), np.random.default_rng(0)
    for values, side, kind in real_maps:
        for given in (reorder(values[:10_242]), rng.permutation(values)):
            with pytest.raises(gs.InputError, match="vertex order"):
                check_likeness(given, side, kind)

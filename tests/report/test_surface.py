from io import BytesIO

import numpy as np
import pandas as pd
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from scipy import ndimage
from scipy.spatial.transform import Rotation

import geosurf as gs
from geosurf.report import plot_surface
from geosurf.report.canvas import canvas_of
from geosurf.report.raster import rasterise


def views_of(figure, panel=0):
    axes = figure.axes[panel]
    names = [text.get_text() for text in axes.texts]
    return dict(zip(names, np.split(axes.images[0].get_array().astype(int), len(names), 1), strict=True))


def red(image):
    return image[..., 0] - image[..., 2] > 40


def region(name, order=5):
    atlas = gs.Cortex(order).atlas
    return (atlas.labels == atlas.names.index(name)).astype(float)


@pytest.mark.parametrize(
    ("name", "order", "views", "view", "across", "down"),
    [
        # Seen from the left, the front of the head is on the left; from the midline, it is on the right.
        ("lh_parstriangularis", 5, None, "Left, lateral", (0, 0.35), (0.35, 0.75)),
        ("rh_parstriangularis", 6, None, "Right, lateral", (0.65, 1), (0.35, 0.75)),
        ("lh_precuneus", 3, None, "Left, medial", (0.1, 0.45), (0.1, 0.5)),
        ("rh_precuneus", 5, None, "Right, medial", (0.55, 0.9), (0.1, 0.5)),
        ("lh_fusiform", 5, ["dorsal", "ventral"], "Ventral (right | left)", (0.5, 1), (0.45, 0.9)),
        ("lh_superiorparietal", 5, ["dorsal", "ventral"], "Dorsal (left | right)", (0, 0.5), (0.6, 1)),
    ],
)
def test_a_lesion_shows_on_its_own_side_and_at_its_own_end(name, order, views, view, across, down):
    bare = views_of(plot_surface(region(name, order), views=views, signed=True))
    found = {title: red(image) for title, image in bare.items()}
    height, width = found[view].shape
    rows, columns = np.nonzero(found.pop(view))
    assert len(rows) > 1000 > 5 * max(other.sum() for other in found.values())
    assert across[0] < columns.mean() / width < across[1]
    assert down[0] < rows.mean() / height < down[1]


def test_the_cortex_has_no_holes_and_shows_its_near_side():
    canvas = canvas_of(gs.Cortex(5))
    for raster in canvas.rasters(canvas.views(), 300):
        covered = np.isin(np.arange(np.prod(raster.shape)), raster.pixels).reshape(raster.shape)
        assert (ndimage.binary_fill_holes(covered) == covered).all()
        assert np.median(raster.interpolate @ raster.screen[:, 2]) > np.median(raster.screen[raster.faces, 2]) - 5


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_each_pixel_shows_the_nearest_point_of_any_triangles(seed):
    """The oracle solves for each pixel in each triangle. They cross one another, and are wound either way."""
    points = np.random.default_rng(seed).uniform(-3, 23, (18, 3)).astype(np.float32)
    faces = np.arange(18, dtype=np.int32).reshape(6, 3)
    rows, columns = np.mgrid[:16, :20]
    pixels, front = np.stack([columns.ravel(), rows.ravel(), np.ones(320)]), np.full(320, -np.inf)
    for corners in points[faces].astype(float):
        weights = np.linalg.solve(np.vstack([corners.T[:2], np.ones(3)]), pixels)
        front = np.where((weights >= 0).all(axis=0), np.maximum(front, corners[:, 2] @ weights), front)
    raster = rasterise(points, faces, (16, 20), closed=False)
    np.testing.assert_array_equal(raster.pixels, np.flatnonzero(np.isfinite(front)))
    np.testing.assert_allclose(raster.interpolate @ points[:, 2], front[raster.pixels], atol=0.02)


def test_a_shape_in_any_pose_is_drawn_lengthwise_from_all_sides():
    ball = gs.Icosphere(3)
    turned = Rotation.random(random_state=1).apply(ball.vertices * [30, 12, 6]) + 500
    views = views_of(plot_surface(ball.vertices[:, 2], gs.Mesh(turned, ball.faces), threshold=0.7))
    assert list(views) == ["Side A", "Opposite A", "Side B", "Opposite B"]
    covered = views["Side A"][..., 3] > 0
    assert covered.any(axis=0).sum() / covered.any(axis=1).sum() == pytest.approx(2.5, rel=0.05)
    assert sorted(red(views[name]).sum() > 1000 for name in ("Side A", "Opposite A")) == [False, True]


def test_a_flat_sheet_one_hemisphere_and_several_pieces_get_their_own_views():
    sheet = gs.Mesh([[0, 0, 0], [4, 0, 0], [4, 1, 0], [0, 1, 0]], [[0, 1, 2], [0, 3, 2]])
    assert list(views_of(plot_surface([0, 1, 1, 0], sheet))) == ["Side A"]
    right = views_of(plot_surface(region("rh_insula")[10242:], gs.Cortex(5).piece("rh"), signed=True))
    assert {name: red(image).any() for name, image in right.items()} == {"Right, medial": False, "Right, lateral": True}
    torus = trimesh.creation.torus(2, 1)
    both = gs.join_surfaces({"ring": gs.Mesh(torus.vertices, torus.faces), "ball": gs.Icosphere(2)})
    views = views_of(plot_surface(np.arange(both.n_vertices) >= len(torus.vertices), both, signed=True))
    assert [name for name, image in views.items() if red(image).any()] == ["Ball, side A", "Ball, opposite A"]
    assert len(gs.report.plot_surface_3d(np.ones(both.n_vertices), both).data) == 2


def test_regional_values_fill_their_regions_and_a_lobe_its_own():
    values = pd.Series({"thickness:lh_temporal_lobe": -1.0, "thickness:lh_superiortemporal": 1.0})
    drawn = views_of(plot_surface(values))["Left, lateral"]
    expected = red(
        views_of(plot_surface(region("lh_superiortemporal") - 0.5, cmap="bwr", limits=(-1e-3, 1e-3)))["Left, lateral"]
    )
    assert (red(drawn) ^ expected).sum() < 0.05 * expected.sum()
    assert (drawn[..., 2] - drawn[..., 0] > 40).sum() > expected.sum()
    with pytest.raises(gs.InputError, match="no region lh_insular"):
        plot_surface({"lh_insular": 1.0})


def test_a_threshold_leaves_the_surface_bare_and_outlines_follow_the_cluster():
    cluster = region("lh_supramarginal")
    figure = plot_surface(1 + 3 * cluster, views="lh lateral", threshold=2.5, limits=(0, 4), outlines=cluster > 0)
    (image,) = views_of(figure).values()
    coloured = np.ptp(image[..., :3], axis=2) > 0
    assert 0.03 < coloured.sum() / (image[..., 3] > 0).sum() < 0.15
    edge = ndimage.distance_transform_edt(coloured == ndimage.binary_erosion(coloured))
    columns, rows = np.concatenate(figure.axes[0].collections[0].get_segments()).round().astype(int).T
    assert len(rows) > 100 and np.quantile(edge[rows, columns], 0.99) < 4
    hidden = plot_surface(cluster, views="lh medial", outlines=cluster)
    assert len(hidden.axes[0].collections[0].get_segments()) == 0


def test_own_axes_share_one_colour_bar_and_text_stays_text():
    figure = Figure(figsize=(6, 3))
    maps = {"Weak": region("lh_insula"), "Strong": 4 * region("lh_insula")}
    assert plot_surface(maps, axes=figure.subplots(1, 2), signed=True, units="t") is figure
    assert [axes.get_title() for axes in figure.axes] == ["Weak", "Strong", ""]
    weak, strong = (axes.images[0].get_array()[..., 1].astype(int) for axes in figure.axes[:2])
    assert (weak - strong).max() > 100
    assert figure.axes[2].get_xlim() == (-4, 4)
    svg, pdf, ours = BytesIO(), BytesIO(), plot_surface(maps, columns=2, units="millimetres")
    ours.savefig(svg, format="svg"), ours.savefig(pdf, format="pdf")
    assert b">millimetres</text>" in svg.getvalue()
    assert b"/FontFile2" in pdf.getvalue() and b"/Type3" not in pdf.getvalue()


def test_an_explanation_brings_its_surface_and_units(lesioned):
    model, scan = lesioned
    figure = plot_surface(model.explain(scan))
    assert figure.axes[-1].get_xlabel() == "evidence for lesion per cm²"
    assert max(views_of(figure).items(), key=lambda view: red(view[1]).sum())[0] == "Left, lateral"


def test_signed_maps_are_centred_on_zero_with_their_units():
    figure = plot_surface(3 * region("lh_insula") - region("rh_insula"), units="mm")
    assert figure.axes[-1].get_xlim() == (-3, 3)
    assert figure.axes[-1].get_xlabel() == "mm"


def test_the_medial_wall_and_missing_values_are_grey_and_set_no_scale():
    values = np.where(gs.Cortex(5).mask, 2.0, 1e6)
    values[10242:] = np.nan
    figure = plot_surface(values)
    coloured = {name: np.ptp(image[..., :3], axis=2).astype(bool).sum() for name, image in views_of(figure).items()}
    assert coloured["Right, lateral"] == coloured["Right, medial"] == 0
    assert 0.6 < coloured["Left, medial"] / coloured["Left, lateral"] < 0.85
    assert figure.axes[-1].get_xlim()[1] == 2


@pytest.mark.parametrize("value", [0, np.nan, -1])
def test_an_even_map_and_a_title_that_is_no_formula_are_drawn(value):
    figure = plot_surface(np.full(324, value), title=r"$\nonsense{$", units=r"$\nonsense{$")
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        (10242, {}, "both hemispheres.*surface="),
        ((2, 20484), {}, "both hemispheres"),
        (324, {"surface": gs.Icosphere(1)}, "has 42 values"),
        (324, {"views": "sideways"}, "no view 'sideways'. Choose from lateral"),
        (324, {"limits": (2, 1)}, "in order"),
        (324, {"outlines": [1, 2]}, "each of the 324 vertices"),
    ],
)
def test_what_cannot_be_drawn_is_refused(shape, options, message):
    with pytest.raises(gs.InputError, match=message):
        plot_surface(np.zeros(shape), **options)

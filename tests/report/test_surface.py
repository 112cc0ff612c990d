import numpy as np
import pytest
from scipy import ndimage

import geosurf as gs
from geosurf.report.raster import HEIGHT, PIXELS_A_MM, VIEW_WIDTH, VIEWS, WIDTH, raster


def views_of(figure):
    return dict(
        zip((name for name, *_ in VIEWS), np.split(figure.axes[0].images[0].get_array().astype(int), 4, 1), strict=True)
    )


def region(name, order=5):
    atlas = gs.Cortex(order).atlas
    return (atlas.labels == atlas.names.index(name)).astype(float)


@pytest.mark.parametrize(
    ("name", "order", "view", "across", "down"),
    [
        # Seen from the left, the front of the head is on the left; from the midline, it is on the right.
        ("lh_parstriangularis", 5, "Left, lateral", (0, 0.35), (0.35, 0.75)),
        ("rh_parstriangularis", 6, "Right, lateral", (0.65, 1), (0.35, 0.75)),
        ("lh_precuneus", 3, "Left, medial", (0.1, 0.45), (0.1, 0.5)),
        ("rh_precuneus", 5, "Right, medial", (0.55, 0.9), (0.1, 0.5)),
    ],
)
def test_a_lesion_shows_on_its_own_side_and_at_its_own_end(name, order, view, across, down):
    figure = gs.report.plot_surface(region(name, order), signed=True)
    red = {title: image[..., 0] - image[..., 2] > 40 for title, image in views_of(figure).items()}
    rows, columns = np.nonzero(red.pop(view))
    assert len(rows) > 1000 > 5 * max(other.sum() for other in red.values())
    assert across[0] < columns.mean() / VIEW_WIDTH < across[1]
    assert down[0] < rows.mean() / HEIGHT < down[1]
    label = next(text for text in figure.texts if text.get_text() == view)
    assert int(4 * label.get_position()[0]) == list(views_of(figure)).index(view)


def test_each_pixel_shows_the_point_of_the_surface_that_faces_it():
    views, points = raster(5), gs.Cortex(5).geometry("inflated").vertices
    row, column = np.divmod(views.pixels, WIDTH)
    seen, eye = views.interpolate @ points, np.array([-1, 1, -1, 1])[column // VIEW_WIDTH]
    np.testing.assert_allclose(HEIGHT / 2 - PIXELS_A_MM * seen[:, 2], row, atol=0.1)
    np.testing.assert_allclose(VIEW_WIDTH / 2 + eye * PIXELS_A_MM * seen[:, 1], column % VIEW_WIDTH, atol=0.1)
    assert np.median(eye * seen[:, 0]) > 15
    covered = np.isin(np.arange(HEIGHT * WIDTH), views.pixels).reshape(HEIGHT, WIDTH)
    assert (ndimage.binary_fill_holes(covered) == covered).all()


def test_signed_maps_are_centred_on_zero_with_their_units():
    figure = gs.report.plot_surface(3 * region("lh_insula") - region("rh_insula"), units="mm")
    assert figure.axes[-1].get_xlim() == (-3, 3)
    assert figure.axes[-1].get_xlabel() == "mm"


def test_the_medial_wall_and_missing_values_are_grey_and_set_no_scale():
    values = np.where(gs.Cortex(5).mask, 2.0, 1e6)
    values[10242:] = np.nan
    figure = gs.report.plot_surface(values)
    coloured = {name: np.ptp(image, axis=2).astype(bool).sum() for name, image in views_of(figure).items()}
    assert coloured["Right, lateral"] == coloured["Right, medial"] == 0
    assert 0.6 < coloured["Left, medial"] / coloured["Left, lateral"] < 0.85
    assert figure.axes[-1].get_xlim()[1] == 2


@pytest.mark.parametrize("value", [0, np.nan])
def test_an_empty_map_and_a_title_that_is_no_formula_are_drawn(value):
    figure = gs.report.plot_surface(np.full(324, value), title=r"$\nonsense{$", units=r"$\nonsense{$")
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize("shape", [(10242,), (2, 20484)])
def test_a_wrong_shape_is_refused(shape):
    with pytest.raises(gs.InputError, match="both hemispheres"):
        gs.report.plot_surface(np.zeros(shape))

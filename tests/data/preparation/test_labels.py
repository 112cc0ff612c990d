"""Label files on their way into a cohort."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

import geosurf as gs
from geosurf.anatomy.templates import template

CORTEX, HALF = gs.Cortex(5), 10_242
CENTRE = CORTEX.vertices[CORTEX.atlas.labels == CORTEX.atlas.names.index("rh_precentral")].mean(axis=0)
CENTRE /= np.linalg.norm(CENTRE)


def disc(vertices):
    return vertices @ CENTRE > 0.98


LESION = np.r_[np.zeros(HALF, bool), disc(gs.Icosphere(5).vertices)]


@pytest.fixture
def prepare(tmp_path):
    table = pd.DataFrame({"id": ["a", "b", "c"], "group": ["FCD", "control", "FCD"]})
    for number, id in enumerate(table["id"]):
        for side, values in zip(("lh", "rh"), np.split(template("thickness", 5).clip(1), 2), strict=True):
            gs.io.write_map(values + number / 10, tmp_path / f"{id}_{side}.mgh")

    def prepared(ending, columns=("id", "group"), **options):
        maps, labels = (
            {name: f"{tmp_path}/{{id}}_{{hemi}}{end}"} for name, end in (("thickness", ".mgh"), ("mine", ending))
        )
        return gs.Cohort.from_files(table[list(columns)], maps=maps, labels=labels, progress=False, **options)

    return prepared


@pytest.mark.parametrize("order", [5, 6])
@pytest.mark.parametrize("ending", [".label", ".annot", ".label.gii", ".mask.mgz"])
def test_a_lesion_in_any_format_and_order_lands_in_its_place(prepare, tmp_path, ending, order):
    gs.io.write_labels(disc(gs.Icosphere(order).vertices), tmp_path / f"a_rh{ending}", names=["unknown", "mine"])
    cohort = prepare(ending)
    labels = cohort.labels["mine"]
    assert (cohort.features, labels.names) == (("thickness",), ("background", "mine"))
    assert ((labels.values[0] > 0) != LESION).sum() <= (order - 5) * 0.05 * LESION.sum()
    assert (labels.values[:, ~CORTEX.mask] == -1).all()
    # The control has no lesion, whereas nothing is known of the patient whose file is missing.
    assert [np.unique(row[CORTEX.mask]).tolist() for row in labels.values] == [[0, 1], [0], [-1]]
    assert "1 scans have no mine file (c)" in cohort.summary()


def test_without_a_column_of_controls_nobody_without_a_file_has_a_lesion(prepare, tmp_path):
    gs.io.write_labels(LESION[HALF:], tmp_path / "a_rh.label")
    assert prepare(".label", ["id"]).labels["mine"].values.max(axis=1).tolist() == [1, 0, 0]


def test_a_native_label_goes_through_the_sphere_beside_the_maps(prepare, tmp_path):
    native = gs.Icosphere(6)
    order = np.random.default_rng(0).permutation(native.n_vertices)
    turned = Rotation.from_euler("x", 1).apply(native.vertices[order])
    gs.io.write_labels(disc(turned), tmp_path / "a_rh.label", subject="a")
    with pytest.raises(gs.InputError, match=r"a_rh\.label are scattered on fsaverage"):
        prepare(".label")
    nib.freesurfer.write_geometry(tmp_path / "rh.sphere.reg", 100 * turned, order.argsort()[native.faces])
    assert ((prepare(".label").labels["mine"].values[0] > 0) != LESION).sum() < 0.1 * LESION.sum()


def test_parcellations_are_matched_by_name_and_stay_with_their_scans(prepare, tmp_path):
    north = gs.Icosphere(5).vertices[:, 2] > 0
    for side in ("lh", "rh"):
        gs.io.write_labels(north, tmp_path / f"a_{side}.annot", names=["south", "north"])
        gs.io.write_labels(~north, tmp_path / f"c_{side}.annot", names=["north", "south"])
    prepare(".annot")[[2, 1]].save(tmp_path / "cohort")
    cohort = gs.Cohort.open(tmp_path / "cohort")
    expected = np.where(CORTEX.mask, np.tile(north, 2), -1)
    assert cohort.labels["mine"].names == ("south", "north")
    np.testing.assert_array_equal(cohort.labels["mine"].values, [expected, np.full(2 * HALF, -1)])
    coarse = cohort.at_order(3).labels["mine"].values[0]
    assert (coarse[gs.Cortex(3).mask & (gs.Cortex(3).vertices[:, 2] > 0.1)] != 0).all()
    joined = gs.Cohort.concat({"x": cohort[[1]].with_labels("other", [expected]), "y": cohort[[0]]})
    np.testing.assert_array_equal(joined.labels["mine"].values[1], expected)
    assert joined.labels["other"].values.max(axis=1).tolist() == [1, -1]
    one = prepare(".annot", hemisphere="rh").labels["mine"]
    np.testing.assert_array_equal(one.values[0], expected[HALF:])


def test_a_path_that_fits_nobody_and_a_file_of_another_mesh_are_refused(prepare, tmp_path):
    with pytest.raises(gs.InputError, match=r"Nobody has a mine file such as .*a_lh\.annot"):
        prepare(".annot")
    gs.io.write_labels(LESION[HALF:], tmp_path / "a_rh.mask.mgh")
    gs.io.write_labels(np.ones(5000, int), tmp_path / "c_rh.mask.mgh")
    with pytest.raises(gs.InputError, match=r"c: .*c_rh\.mask\.mgh labels 5,000 vertices"):
        prepare(".mask.mgh")

import shutil
import subprocess

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
import trimesh
from scipy.spatial import Delaunay

import geosurf as gs

from_files = gs.Cohort.from_files
PEOPLE = pd.DataFrame({"id": list("abcdefghijkl"), "ill": [0, 1] * 6})
MAPS = {"thickness": "{id}.{H}.gii"}


def sheet(length):
    """An open mesh, as HippUnfold's is."""
    x, y = np.mgrid[:length, :20].reshape(2, -1)
    return gs.Mesh(np.c_[x, y, np.sin(y / 3)], Delaunay(np.c_[x + 0.01 * y, y]).simplices)


@pytest.fixture
def sheets(write):
    """Everyone's maps by person and side, on two meshes of different sizes whose first two rows hold no data."""
    meshes, rng, maps = [sheet(20), sheet(24)], np.random.default_rng(0), {}
    for letter, mesh in zip("LR", meshes, strict=True):
        gs.io.write_surface(mesh, f"{letter}.surf.gii")
    for person, ill in PEOPLE.to_numpy():
        sides = [gs.smooth(rng.normal(2 - 0.2 * ill, 0.3, mesh.n_vertices), mesh, 5).astype("f4") for mesh in meshes]
        maps[person] = [np.where(np.arange(len(side)) < 40, 0, side) for side in sides]
        write(f"{person}.{{H}}.gii", maps[person])
    return maps


def test_maps_stay_on_their_template_which_cohort_and_model_keep(sheets, write):
    write("{H}.txt", [1 + np.arange(count) // 240 for count in (400, 480)])
    cohort = from_files(PEOPLE, maps=MAPS, surface="{H}.surf.gii", atlas="{H}.txt", out="cohort", jobs=2)
    np.testing.assert_array_equal(cohort.read()[..., 0], [np.concatenate(sides) for sides in sheets.values()])
    areas = sheet(24).vertex_areas[240:]
    assert cohort.regions["thickness:rh_region_2"][0] == pytest.approx(np.average(sheets["a"][1][240:], weights=areas))
    gs.SurfaceClassifier(progress=False).fit(cohort, "ill").save("run")
    stored = gs.load("run/model").trained_.net.surface
    assert np.flatnonzero(~stored.mask).tolist() == [*range(40), *range(400, 440)]
    assert stored.atlas.names == ("lh_region_1", "lh_region_2", "rh_region_1", "rh_region_2")
    np.testing.assert_array_equal(from_files(PEOPLE[:1], maps=MAPS, surface=stored), cohort[:1])


def test_smoothing_is_on_the_template_and_inside_its_mask(sheets):
    cohort = from_files(PEOPLE, maps=MAPS, surface="{H}.surf.gii", hemisphere="rh", fwhm=3)
    expected = gs.smooth(sheets["a"][1], sheet(24), 3, mask=np.arange(480) >= 40)
    np.testing.assert_allclose(cohort.read(0)[:, 0], expected, atol=1e-3)


def test_gaps_along_the_edge_are_filled_and_holes_are_refused(sheets, write):
    left, right = sheets["a"]
    write("a.{H}.gii", [np.where(np.isin(np.arange(400), [45, 399]), np.nan, left), right])
    write("b.{H}.gii", [np.where(np.arange(400) == 210, np.nan, left), right])
    cohort = from_files(PEOPLE, maps=MAPS, surface="{H}.surf.gii", skip_failed=True)
    np.testing.assert_allclose(cohort.read(0)[:400, 0], left, atol=0.1)
    assert cohort.notes["skipped"] == ["b: b.L.gii has NaN or infinite values inside the mask, at vertex 210."]


def test_a_model_refuses_the_other_hemisphere_and_a_smaller_mask(sheets, write):
    options = {"maps": {"thickness": "{id}.L.gii"}, "surface": "L.surf.gii"}
    model = gs.SurfaceClassifier(progress=False).fit(from_files(PEOPLE, **options, hemisphere="lh"), "ill")
    with pytest.raises(gs.InputError, match="trained on lh, but the cohort has rh"):
        model.predict(from_files(PEOPLE, **options, hemisphere="rh"))
    with pytest.raises(gs.InputError, match="leaves out 20 vertices"):
        model.predict(from_files(PEOPLE, **options, mask=write("mask.txt", "0\n" * 60 + "1\n" * 340)))


def test_real_maps_are_refused_on_another_mesh_of_their_size(real_data, tmp_path):
    other = trimesh.creation.icosphere(5)
    table = pd.read_csv(real_data / "thickness/participants.csv")[:8]
    options = {"id": "ID2", "maps": {"depth": real_data / "thickness/maps/{id}_{hemi}2fsaverage5_20.mgh"}}
    assert from_files(table, **options, surface=gs.Icosphere(5), hemisphere="lh").shape == (8, 10_242, 1)
    with pytest.raises(gs.InputError, match=r"(?s)8 problems.*not in the template's vertex order"):
        from_files(table, **options, surface=gs.Mesh(other.vertices, other.faces), hemisphere="lh")


def test_real_cifti_comes_back_as_it_was(real_data, tmp_path):
    path = next((real_data / "subjects/cifti").glob("*.nii"))
    spheres = real_data / "templates/fs_LR/*.{H}.sphere.32k_fs_LR.surf.gii"
    cohort = from_files(PEOPLE[:1], maps={"myelin": f"{path}#1", "thickness": path}, surface=spheres)
    written, *sides = gs.io.write_maps(cohort.read(0), cohort.surface, tmp_path / "both", names=cohort.features)
    ours, theirs = nib.load(written), nib.load(path)
    assert ours.header.get_axis(1) == theirs.header.get_axis(1)
    np.testing.assert_array_equal(ours.get_fdata(), theirs.get_fdata())
    if shutil.which("wb_command"):
        right = tmp_path / "right.shape.gii"
        subprocess.run(
            ["wb_command", "-cifti-separate", written, "COLUMN", "-metric", "CORTEX_RIGHT", right], check=True
        )
        np.testing.assert_array_equal(gs.io.read_map(right), gs.io.read_map(sides[1]))


def test_workers_read_from_the_callers_directory_after_it_has_changed(sheets, tmp_path, monkeypatch):
    options = {"maps": MAPS, "surface": "{H}.surf.gii", "jobs": 2}
    first = from_files(PEOPLE, **options).read()
    (tmp_path / "other").mkdir()
    for letter in "LR":
        shutil.copy(f"{letter}.surf.gii", tmp_path / "other")
        for person, other in zip(PEOPLE["id"], PEOPLE["id"][::-1], strict=True):
            shutil.copy(f"{person}.{letter}.gii", tmp_path / "other" / f"{other}.{letter}.gii")
    monkeypatch.chdir(tmp_path / "other")
    np.testing.assert_array_equal(from_files(PEOPLE, **options).read(), first[::-1])

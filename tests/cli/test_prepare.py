import nibabel as nib
import numpy as np

import geosurf as gs

MAPS = "thickness=maps/{id}_{hemi}2fsaverage5_20.mgh"


def test_real_maps_become_a_cohort(cli, real_data, tmp_path):
    folder = real_data / "thickness"
    result = cli("prepare", folder / "participants.csv", "--id", "ID2", "--map", MAPS, "--out", tmp_path / "cohort")
    assert result.code == 0
    assert "ADULT: adult 106, minor 74" in result.out
    assert "Next: geosurf train" in result.out
    cohort = gs.Cohort.open(tmp_path / "cohort")
    right = nib.load(folder / f"maps/{cohort.ids[100]}_rh2fsaverage5_20.mgh").get_fdata().ravel()
    measured = cohort.surface.mask[10_242:] & (right > 0)
    np.testing.assert_array_equal(cohort.read(100)[10_242:, 0][measured], right[measured])
    assert cohort.read()[:, cohort.surface.mask].min() > 0


def test_the_published_duplicate_is_refused(cli, real_data, tmp_path):
    result = cli(
        "prepare", real_data / "thickness/participants_with_duplicate.csv", "--map", MAPS, "--out", tmp_path / "cohort"
    )
    assert result.code == 1
    assert "32319: is listed twice" in result.err
    assert not list(tmp_path.iterdir())


def test_a_mistyped_path_is_one_problem(cli, real_data, tmp_path):
    result = cli(
        "prepare",
        real_data / "thickness/participants.csv",
        "--map",
        "thickness={id}.{hemi}",
        "--out",
        tmp_path / "cohort",
    )
    assert result.code == 1
    assert len(result.err.splitlines()) == 1
    assert "33345.lh" in result.err

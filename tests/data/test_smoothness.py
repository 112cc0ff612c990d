import numpy as np
import pandas as pd
import pytest

import geosurf as gs
from geosurf.data.smoothness import check_smoothed_alike

CORTEX = gs.Cortex(5)
ROWS = np.arange(80)
HALF = ROWS % 2


@pytest.fixture(scope="module")
def real(real_data):
    maps = {"thickness": real_data / "thickness/maps/{id}_{hemi}2fsaverage5_20.mgh"}
    table = pd.read_csv(real_data / "thickness/participants.csv")[:80]
    return gs.Cohort.from_files(table, id="ID2", maps=maps, progress=False)


@pytest.fixture(scope="module")
def smoothed(real):
    return {name: gs.smooth(real.read(), CORTEX, 12, smoother=name) for name in ("heat", "freesurfer")}


def mixture(first, second, **options):
    return gs.Cohort.from_array(np.where(HALF[:, None, None], first, second), **options)


def test_classes_that_differ_in_smoother_or_width_are_refused_by_name(real, smoothed):
    for other in (smoothed["heat"], real.read()):
        cohort = mixture(smoothed["freesurfer"], other)
        for model, y in ((gs.SurfaceClassifier(), HALF), (gs.SurfaceRegressor(), 100 * HALF + ROWS)):
            with pytest.raises(gs.InputError, match=r"not all smoothed alike.*--fwhm"):
                model.fit(cohort, y)
    check_smoothed_alike(mixture(*smoothed.values(), smoothing_check=False), ROWS, HALF, "class")


def test_smoothing_that_goes_with_nothing_or_with_a_known_site_is_left_alone(smoothed):
    cohort = mixture(*smoothed.values())
    check_smoothed_alike(cohort, ROWS, ROWS // 40, "class")
    mostly = HALF ^ (ROWS % 7 == 0)
    with pytest.raises(gs.InputError, match="smoothed alike"):
        check_smoothed_alike(cohort, ROWS, mostly, "class")
    check_smoothed_alike(cohort.assign(site=HALF), ROWS, mostly, "class")


def test_age_disease_and_a_wider_spread_are_not_taken_for_smoothing(real, real_data):
    maps, rng = real.read(), np.random.default_rng(0)
    check_smoothed_alike(real, ROWS, real.column("AGE").to_numpy(float), "age")
    sharp = np.isin(CORTEX.atlas.labels, range(0, 68, 3))[:, None] * rng.uniform(0.1, 0.3, (80, 1, 1))
    diffuse = gs.smooth(rng.uniform(0, 1, CORTEX.n_vertices), CORTEX, 20)[:, None] * rng.uniform(0, 1, (80, 1, 1))
    own = np.load(real_data / "thickness/mixed.npz")["thinning"]
    own = own[own.any(axis=1)][:80, :, None]
    for changed in (maps * (1 - sharp), maps - diffuse, maps * (1 - own), 2 * maps - maps.mean(axis=0)):
        check_smoothed_alike(mixture(changed, maps), ROWS, HALF, "class")

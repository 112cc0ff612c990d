from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import geosurf as gs

OFF = "another scale or level.*adapt"


@pytest.fixture(scope="module")
def real(real_data):
    maps = {"thickness": real_data / "thickness/maps/{id}_{hemi}2fsaverage5_20.mgh"}
    return gs.Cohort.from_files(real_data / "thickness/participants.csv", id="ID2", maps=maps, order=4, progress=False)


@pytest.fixture(scope="module")
def held_out(real):
    return real[::3].read()


@pytest.fixture(scope="module", params=["stored", "format 1"])
def model(real, request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("range") / "run"
    gs.SurfaceRegressor(progress=False).fit(real[np.arange(180) % 3 > 0], "AGE").save(folder)
    trained = gs.load(folder).trained_
    assert trained.value_range is not None
    return trained if request.param == "stored" else replace(trained, value_range=None)


@pytest.mark.parametrize(("factor", "shift"), [(1e3, 0), (0.1, 0), (1.4, 0), (0.65, 0), (1, 0.45), (1, -0.45)])
def test_a_scaled_or_shifted_cohort_is_refused(model, held_out, factor, shift):
    with pytest.raises(gs.InputError, match=OFF):
        model.predict(held_out * factor + shift)


@pytest.mark.parametrize(("factor", "shift"), [(1e3, 0), (0.1, 0), (1.5, 0), (1, 0.75)])
def test_each_person_is_refused_on_their_own(model, held_out, factor, shift):
    for maps in held_out:
        with pytest.raises(gs.InputError, match=OFF):
            model.cohort_of(maps[None] * factor + shift)


def test_the_person_or_the_site_that_is_off_is_named(model, real, held_out):
    def cohort(maps):
        table = pd.DataFrame({"id": [f"p{row}" for row in range(60)], "site": ["hill"] * 50 + ["vale"] * 10})
        return gs.Cohort(table, maps.astype(np.float32), real.features, real.surface, id="id")

    with pytest.raises(gs.InputError, match="thickness of p7 is"):
        model.predict(cohort(held_out * np.where(np.arange(60) == 7, 10, 1)[:, None, None]))
    with pytest.raises(gs.InputError, match="from site vale"):
        model.predict(cohort(held_out - 0.6 * (np.arange(60) >= 50)[:, None, None]))


def test_healthy_people_children_and_the_very_ill_pass(model, real, held_out, real_data):
    sides = [gs.io.read_map(real_data / f"thickness/{side}.pattern.mgh")[:2562] for side in ("lh", "rh")]
    ill = held_out * 0.85 * (1 - 0.45 * np.concatenate(sides)[:, None])
    age = real.column("AGE").to_numpy()[::3]
    for maps in (held_out, held_out[age < 14], held_out[age > 28], ill, held_out * 0.8):
        assert len(model.cohort_of(maps)) == len(maps)
    for maps in (*held_out, *ill, *held_out * 0.7):
        assert len(model.cohort_of(maps[None])) == 1


@pytest.mark.parametrize("people", [8, 14, 40])
def test_an_array_whose_level_varies_more_than_thickness_passes(people):
    """As areas or a tracer's uptake do. Other units are still refused."""
    rng, surface = np.random.default_rng(people), gs.Cortex(2)
    level = np.exp(rng.normal(0, 0.2, (people + 20, 1)))
    maps = level * (3 + rng.normal(0, 0.2, (people + 20, surface.n_vertices)))
    model = gs.SurfaceRegressor(surface=surface, progress=False).fit(maps[:people], level[:people, 0])
    assert np.corrcoef(model.predict(maps), level[:, 0])[0, 1] > 0.9
    with pytest.raises(gs.InputError, match=OFF):
        model.predict(10 * maps)


def test_signed_features_are_checked_too():
    cohort = gs.simulate({"CN": 20, "AD": 20}, order=3, features=["curv", "sulc"]).cohort
    model, maps = gs.SurfaceClassifier(progress=False).fit(cohort[:30], "diagnosis"), cohort[30:].read()
    assert len(model.predict(maps)) == 10
    for name, changed in (("curv", maps * [1000, 1]), ("curv", maps + np.array([0.5, 0])), ("sulc", maps * [1, 1.6])):
        with pytest.raises(gs.InputError, match=f"The {name} of"):
            model.predict(changed)


def test_an_analysis_refuses_other_smoothing(tmp_path):
    from geosurf.analysis import ExplanationSpace

    cohort = gs.simulate({"CN": 30, "AD": 20}, order=2, effect=2).cohort

    def smoothed(fwhm):
        provenance = {"route": "maps", "features": {"thickness": {"fwhm": fwhm}}}
        return gs.Cohort(
            cohort.table, cohort.read(), cohort.features, cohort.surface, id=cohort.id_column, provenance=provenance
        )

    ExplanationSpace(threshold=0, bootstrap=0).fit(smoothed(10)).save(tmp_path / "analysis")
    space = ExplanationSpace.load(tmp_path / "analysis")
    assert len(space.transform(smoothed(10)[:3])) == 3
    for apply in (space.transform, space.explain, lambda people: list(space.explain_all(people))):
        with pytest.raises(gs.InputError, match=r"smoothed by 20 mm.*--fwhm 10"):
            apply(smoothed(20)[:1])

import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import geosurf as gs
from geosurf.data import adjustment
from geosurf.data.adjustment import Adjustment
from geosurf.data.covariates import Covariate, usual_covariates
from geosurf.tasks.targets import Targets

ALL = slice(None)


def study(count=90, **columns):
    """White noise around 2.5 mm, with effects of age and site. The last third are patients."""
    random, surface = np.random.default_rng(0), gs.Cortex(2)
    table = pd.DataFrame(
        {
            "id": [f"p{number:03d}" for number in range(count)],
            "dx": np.where(np.arange(count) < count * 2 / 3, "CN", "AD"),
            "AGE": random.uniform(50, 90, count),
            "Gender": random.choice(["male", "F"], count),
            "site": np.resize([11, 12, 13], count),
        }
    )
    level = 2.5 - 0.01 * (table["AGE"] - 70) + 0.3 * (table["site"] == 13) - 0.5 * (table["dx"] == "AD")
    maps = level.to_numpy()[:, None, None] + random.normal(0, 0.1, (count, surface.n_vertices, 2))
    maps = (maps * surface.mask[:, None]).astype(np.float32)
    return gs.Cohort(table.assign(**columns), maps, ["a", "b"], surface, id="id")


def fit(cohort, names="age,sex,site", rows=ALL, **options):
    return Adjustment.fit(cohort, names, Targets.read(cohort, "dx"), rows, **options)


def adjusted(model, cohort):
    return model.apply(cohort.read(), model.terms(cohort))


def test_without_denoising_it_is_least_squares_on_the_controls():
    cohort = study()
    vertex = np.flatnonzero(cohort.surface.mask)[5]
    table = cohort.table.assign(value=cohort.read()[:, vertex, 1])
    controls = table[table["dx"] == "CN"]
    oracle = smf.ols("value ~ AGE + Gender + C(site)", controls).fit()
    expected = table["value"] - oracle.predict(table) + controls["value"].mean()
    np.testing.assert_allclose(adjusted(fit(cohort, denoise=False), cohort)[:, vertex, 1], expected, atol=1e-5)


def test_the_site_goes_and_the_disease_stays_where_the_two_are_confounded():
    cohort = study(site=np.repeat([11, 13, 11, 13], [50, 10, 5, 25]))
    shifts = 0.3 * (cohort.table["site"] == 13) - 0.3 * (np.arange(90) % 3 == 2)
    maps = cohort.read() + (shifts.to_numpy()[:, None] * cohort.surface.mask)[..., None].astype(np.float32)
    cohort, mask = gs.Cohort(cohort.table, maps, cohort.features, cohort.surface, id="id"), cohort.surface.mask
    plain, denoised = (fit(cohort, "age,site", denoise=denoise) for denoise in (False, True))
    errors = [np.sqrt(np.mean(((each.effects[2] - each.effects[1])[mask] - 0.3) ** 2)) for each in (plain, denoised)]
    assert errors[1] < 0.8 * errors[0]
    maps = adjusted(denoised, cohort)
    assert maps[60:, mask].mean() - maps[:60, mask].mean() == pytest.approx(-0.5, abs=0.01)
    assert not maps[:, ~mask].any()


def test_a_strong_effect_of_any_shape_is_removed():
    cohort = study()
    rough = np.random.default_rng(1).normal(0, 1, cohort.shape[1:]) * cohort.surface.mask[:, None]
    maps = cohort.read() + np.multiply.outer(cohort.table["site"].to_numpy() == 11, rough).astype(np.float32)
    model = fit(gs.Cohort(cohort.table, maps, cohort.features, cohort.surface, id="id"), "age,site")
    assert np.abs(model.effects[1] - model.effects[2] - rough).mean() < 0.04


@pytest.mark.parametrize(("denoise", "unread"), [(True, np.r_[50:60]), (False, np.r_[50:90])])
def test_only_training_rows_are_read_and_without_denoising_only_controls(monkeypatch, denoise, unread):
    cohort, rows = study(), np.r_[:50, 60:90]
    maps = cohort.read()
    maps[unread] = np.nan
    spoiled = gs.Cohort(cohort.table, maps, cohort.features, cohort.surface, id="id")
    expected = fit(cohort, rows=rows, denoise=denoise).effects
    monkeypatch.setattr(adjustment, "_BATCH_VALUES", 5000)
    np.testing.assert_allclose(fit(spoiled, rows=rows, denoise=denoise).effects, expected, atol=1e-5)


def test_the_bands_of_a_mesh_that_is_no_sphere_are_orthonormal():
    surface = gs.Cortex(2).geometry("white")
    basis = adjustment._Bands.of(surface, np.ones((surface.n_vertices, 1))).basis
    np.testing.assert_allclose(basis.T @ basis, np.eye(basis.shape[1]), atol=1e-3)


def test_a_person_counts_once_however_many_scans():
    cohort = study()
    repeated = cohort[np.r_[:90, [0] * 30]]
    np.testing.assert_allclose(adjusted(fit(repeated), cohort), adjusted(fit(cohort), cohort), atol=1e-4)


def test_without_a_control_class_everyone_is_used():
    cohort = study()
    model = Adjustment.fit(cohort, ["site"], Targets.read(cohort, "AGE"), ALL)
    means = pd.Series(adjusted(model, cohort).mean(axis=(1, 2))).groupby(cohort.table["site"]).mean()
    assert np.ptp(means) < 1e-3


def test_it_is_stored_without_ids_and_serves_a_table_that_is_spelt_differently():
    cohort = study()
    model = fit(cohort)
    description, arrays = model.stored()
    assert "p0" not in json.dumps(description)
    restored = Adjustment.restore(json.loads(json.dumps(description)), arrays)
    other = cohort[:]
    other.table = cohort.table.rename(columns={"AGE": "age", "Gender": "PTGENDER"}).astype({"site": float})
    other.table["PTGENDER"] = other.table["PTGENDER"].map({"male": 1, "F": 2})
    np.testing.assert_array_equal(adjusted(restored, other), adjusted(model, cohort))


def test_one_site_alone_changes_nothing():
    cohort = study(site="Oslo")
    np.testing.assert_allclose(adjusted(fit(cohort, "site"), cohort), cohort.read(), atol=1e-6)


@pytest.mark.parametrize(
    ("columns", "names", "message"),
    [
        ({"site": ["a"] * 58 + ["b"] * 2 + ["c"] * 30}, "site", r"at least 3 training controls .* c \(0\), b \(2\)"),
        ({"tesla": lambda t: np.where(t["site"] == 11, 1.5, 3)}, "site,tesla", "tesla follows.* from site"),
        ({"tesla": 3.0}, "tesla", "tesla is 3 for all training controls"),
        ({"AGE": lambda t: t["AGE"].mask(t["id"] == "p070")}, "age", "age is empty for p070"),
        ({"AGE": ["old"] + [70] * 89}, "age", "p000: AGE is 'old'"),
        ({"AGE": np.nan}, "age", "age is empty for p000"),
        ({"site": None}, "site", "site is empty for p000"),
        ({}, "dx", "dx is the target"),
        ({}, "weight", "no column 'weight'"),
    ],
)
def test_what_cannot_be_estimated_is_refused(columns, names, message):
    with pytest.raises(gs.InputError, match=message):
        fit(study(**columns), names)


def test_new_people_need_known_covariates():
    model = fit(study())
    with pytest.raises(gs.InputError, match=r"p000.* no one with site 99"):
        model.terms(study(site=99))
    with pytest.raises(gs.InputError, match="no column for age, sex, site"):
        model.terms(gs.Cohort.from_array(study().read(), surface=gs.Cortex(2)))


def test_the_age_at_the_scan_comes_before_the_age_at_baseline():
    cohort = gs.simulate({"CN": 6}, order=2).cohort
    cohort.table = cohort.table.assign(age_at_scan=cohort.table["age"] + np.arange(6))
    assert Covariate.learn(cohort, "age").values(cohort).tolist() == cohort.table["age_at_scan"].tolist()
    assert "age" not in usual_covariates(cohort, "age") + usual_covariates(cohort, "age_at_scan")

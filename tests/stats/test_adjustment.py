import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import torch
from safetensors.numpy import load_file
from sklearn.metrics import roc_auc_score

import geosurf as gs
from geosurf.stats import sample
from geosurf.stats.adjustment import Adjustment
from geosurf.stats.bands import Bands
from geosurf.stats.covariates import Covariate, usual_covariates

SURFACE = gs.Cortex(2)
MASK = SURFACE.mask


def study(count=90, seed=0, **columns):
    """White noise around a pattern near 2.5 mm, with effects of age and site. The last third are patients."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "id": [f"{'pq'[seed]}{number:03d}" for number in range(count)],
            "dx": np.where(np.arange(count) < count * 2 / 3, "CN", "AD"),
            "AGE": random.uniform(50, 90, count),
            "Gender": random.choice(["male", "F"], count),
            "site": np.resize([11, 12, 13], count),
        }
    )
    level = 2.5 - 0.01 * (table["AGE"] - 70) + 0.3 * (table["site"] == 13) - 0.5 * (table["dx"] == "AD")
    maps = level.to_numpy()[:, None, None] + random.normal(0, 0.1, (count, SURFACE.n_vertices, 2))
    maps += 0.5 * SURFACE.vertices[:, :2]
    return cohort_of(table.assign(**columns), maps)


def cohort_of(table, maps):
    return gs.Cohort(table, (maps * MASK[:, None]).astype(np.float32), ["a", "b"], SURFACE, id="id")


def fit(cohort, names="age,sex,site", **options):
    return Adjustment.fit(cohort, names, controls=cohort.table["dx"] == "CN", targets=["dx"], **options)


def adjusted(model, cohort):
    return model.apply(cohort.read(), model.terms(cohort))


def test_the_linear_method_is_least_squares():
    cohort, vertex = study()[:60], np.flatnonzero(MASK)[5]
    table = cohort.table.assign(value=cohort.read()[:, vertex, 1])
    expected = smf.ols("value ~ AGE + Gender + C(site)", table).fit().resid + table["value"].mean()
    np.testing.assert_allclose(adjusted(fit(cohort, method="linear"), cohort)[:, vertex, 1], expected, atol=1e-5)


@pytest.mark.parametrize("sizes", [[50, 10, 5, 25], [56, 4, 5, 25]])
def test_the_site_goes_and_the_disease_stays_where_the_two_are_confounded(sizes):
    cohort = study(site=np.repeat([11, 13, 11, 13], sizes))
    shifts = 0.3 * (cohort.table["site"] == 13).to_numpy() - 0.3 * (np.arange(90) % 3 == 2)
    cohort = cohort_of(cohort.table, cohort.read() + shifts[:, None, None])
    model = fit(cohort, "age,site")
    first, second = model.effects[model.design.positions("site")]
    assert np.sqrt(np.mean(((second - first)[MASK] - 0.3) ** 2)) < 0.8 * 0.1 * np.sqrt(1 / sizes[0] + 1 / sizes[1])
    maps = adjusted(model, cohort)
    assert maps[60:, MASK].mean() - maps[:60, MASK].mean() == pytest.approx(-0.5, abs=0.02)
    assert not maps[:, ~MASK].any()


def test_a_strong_effect_of_any_shape_is_removed():
    cohort = study()
    rough = np.random.default_rng(1).normal(0, 1, cohort.shape[1:]) * MASK[:, None]
    maps = cohort.read() + np.multiply.outer(cohort.table["site"].to_numpy() == 11, rough)
    model = fit(cohort_of(cohort.table, maps), "age,site")
    assert np.abs(model.effects[-3] - model.effects[-2] - rough).mean() < 0.04


def test_a_site_with_more_spread_does_not_pass_for_disease(brains):
    maps, table, _ = brains
    maps = gs.Cohort.from_array(maps).at_order(3).read()
    place = np.random.default_rng(3).permutation(len(maps))
    narrow = place < 80
    ill = np.where(narrow, place % 4 > 0, place % 4 == 0)
    maps[narrow] = maps.mean(axis=0) + 0.55 * (maps[narrow] - maps.mean(axis=0))
    table = table.assign(site=np.where(narrow, "x", "y"), ill=ill, id=table.ID2.astype(str)).drop(columns="ID2")
    cohort, scores = gs.Cohort(table, maps, ["thickness"], gs.Cortex(3), id="id"), {}
    for method in ("linear", "norms"):
        model = Adjustment.fit(cohort[::2], "site", controls=~ill[::2], method=method)
        deviations = adjusted(model, cohort[1::2]) - maps.mean(axis=0)
        scores[method] = roc_auc_score(~ill[1::2], deviations.std(axis=(1, 2)))
    assert scores["linear"] > 0.68 and abs(scores["norms"] - 0.5) < 0.12


def test_the_result_does_not_depend_on_the_batches(monkeypatch):
    cohort = study()
    expected = adjusted(fit(cohort), cohort)
    monkeypatch.setattr(sample, "_BATCH_VALUES", 5000)
    np.testing.assert_allclose(adjusted(fit(cohort), cohort), expected, atol=1e-4)


def test_the_bands_of_a_mesh_that_is_no_sphere_are_orthonormal():
    surface = SURFACE.geometry("white")
    basis = Bands.on_surface(surface, np.ones((surface.n_vertices, 1))).basis
    np.testing.assert_allclose(basis.T @ basis, np.eye(basis.shape[1]), atol=1e-3)


def test_a_person_counts_once_however_many_scans():
    cohort = study()
    repeated = cohort[np.r_[:90, [0] * 30]]
    for method, tolerance in (("linear", 1e-4), ("norms", 3e-3)):
        once, often = (adjusted(fit(each, method=method), cohort) for each in (cohort, repeated))
        assert np.abs(once - often).mean() < tolerance


def test_without_a_control_class_everyone_is_used():
    cohort = study()
    means = pd.Series(adjusted(Adjustment.fit(cohort, ["site"]), cohort).mean(axis=(1, 2)))
    assert np.ptp(means.groupby(cohort.table["site"]).mean()) < 1e-3


def test_it_is_stored_without_ids_and_serves_a_table_that_is_spelt_differently():
    cohort = study()
    model = fit(cohort)
    description, arrays = model.stored()
    assert "p0" not in json.dumps(description) and str(cohort.table["AGE"][:60].min()) not in json.dumps(description)
    restored = Adjustment.restore(json.loads(json.dumps(description)), arrays)
    other = cohort[:]
    other.table = cohort.table.rename(columns={"AGE": "age", "Gender": "PTGENDER"}).astype({"site": float})
    other.table["PTGENDER"] = other.table["PTGENDER"].map({"male": "M", "F": "female"})
    np.testing.assert_array_equal(adjusted(restored, other), adjusted(model, cohort))


def test_one_site_alone_changes_nothing():
    cohort = study(site="Oslo")
    np.testing.assert_allclose(adjusted(fit(cohort, "site"), cohort), cohort.read(), atol=1e-6)


ROWS, NOISE = np.arange(90), np.random.default_rng(5).normal(size=90)


@pytest.mark.parametrize(
    ("columns", "names", "message"),
    [
        ({"site": ["a"] * 58 + ["b"] * 2 + ["c"] * 30}, "site", r"at least 3 training controls .* c \(0\), b \(2\)"),
        ({"site": ["b"] * 4 + ["a"] * 86}, "site", r"5 people in all.* b \(4\)"),
        ({"tesla": lambda t: np.where(t["site"] == 11, 1.5, 3)}, "site,tesla", "tesla follows.* from site"),
        ({"tesla": 3.0}, "tesla", "tesla is 3 for all training controls"),
        ({"dose": 5.0 * (ROWS == 7)}, "age,dose", "dose is the same for all but 1 "),
        ({"dose": NOISE * (ROWS < 4)}, "dose", "dose is the same for all but 4 "),
        ({"x": NOISE, "y": NOISE + (ROWS == 7)}, "age,x,y", "Fewer than 5 people decide the effect of x, y,"),
        ({"AGE": lambda t: t["AGE"].mask(t["id"] == "p070")}, "age", "age is missing for p070"),
        ({"AGE": ["old"] + [70] * 89}, "age", "p000: AGE is 'old'"),
        ({"AGE": np.nan}, "age", "age is missing for p000"),
        ({"site": None}, "site", "site is missing for p000"),
        ({}, "dx", "dx is the target"),
        ({}, "weight", "no column 'weight'"),
    ],
)
def test_what_cannot_be_estimated_or_shared_is_refused(columns, names, message):
    with pytest.raises(gs.InputError, match=message):
        fit(study(**columns), names)


@pytest.mark.parametrize(
    ("columns", "rows"),
    [
        ({"dose": np.where(ROWS == 7, 999, NOISE)}, ROWS),
        ({"dose": np.where(ROWS == 7, 1, 1e-3 * NOISE)}, ROWS),
        ({"dose": NOISE, "AGE": np.where(ROWS == 7, 19, 70 + 3 * NOISE[::-1])}, ROWS),
        ({"dose": NOISE}, np.r_[ROWS, 7]),
    ],
)
def test_no_combination_of_the_stored_maps_gives_back_a_person(tmp_path, columns, rows):
    cohort = study(**columns)[rows]
    clf = gs.SurfaceClassifier("linear-regions", adjust=["age", "dose", "site"], control="CN", progress=False)
    clf.fit(cohort, "dx", validation=[]).save(tmp_path / "run")
    arrays = load_file(tmp_path / "run/model/weights.safetensors").values()
    stored = [each.reshape(-1, *cohort.shape[1:]) for each in arrays if each.shape[-2:] == cohort.shape[1:]]
    known = np.concatenate([*stored, SURFACE.vertices[None, :, :2], np.ones((1, *cohort.shape[1:]))])
    known, own = known[:, MASK].reshape(len(known), -1).T, cohort.read(7)[MASK].ravel()
    assert known.shape[1] > 10
    error = own - known @ np.linalg.lstsq(known, own, rcond=1e-9)[0]
    assert error.std() > 0.75 * 0.1  # the person's own noise, of which a mean of five leaves 0.89


def test_new_people_need_known_covariates():
    model = fit(study())
    with pytest.raises(gs.InputError, match=r"site is '99', but .* no norm for p000.* adapt"):
        model.terms(study(site=99))
    with pytest.raises(gs.InputError, match=r"(?s)age is missing.*sex is missing.*site is missing"):
        model.terms(gs.Cohort.from_array(study().read(), surface=SURFACE))


def test_the_age_at_the_scan_comes_before_the_age_at_baseline():
    cohort = gs.simulate({"CN": 6}, order=2).cohort
    cohort.table = cohort.table.assign(age_at_scan=cohort.table["age"] + np.arange(6))
    assert Covariate.learn(cohort, "age").values(cohort).tolist() == cohort.table["age_at_scan"].tolist()
    assert "age" not in usual_covariates(cohort, "age") + usual_covariates(cohort, "age_at_scan")


@pytest.mark.parametrize("adjust", [None, ["age"], ["age", "site"]])
@pytest.mark.parametrize("change", [lambda x: x + 0.5, lambda x: 1.5 * x, lambda x: 1000 * x])
def test_an_adapted_model_sees_a_new_site_as_it_saw_its_own(tmp_path, adjust, change):
    clf = gs.SurfaceClassifier(adjust=adjust, progress=False).fit(study()[np.r_[:90:3, 1:90:3]], "dx")
    # The new site's controls are older than the training controls, which is not the site's doing.
    home = study(180, seed=1)
    home = home[(home.table["site"] != 13) & (home.table["AGE"] > 65)].assign(site=11)
    away = cohort_of(home.table.assign(site="Bergen"), change(home.read()))
    controls, rest = away[:30], slice(30, None)
    before = clf.trained_.read(home, rest)
    clf.adapt(controls).save(tmp_path / "run")
    adapted = gs.load(tmp_path / "run")
    after = adapted.trained_.read(away, rest)
    assert (after - before)[:, MASK].square().mean().sqrt() < 0.035
    assert torch.equal(before, clf.trained_.read(home, rest))
    assert (adapted.predict(away[rest]) == clf.predict(home[rest])).all()
    terms = adapted.trained_.covariate_terms(away[rest])
    torch.testing.assert_close(adapted.trained_.predictor.adjustment(torch.tensor(away.read(rest)), terms), after)
    assert adapted.run_.saw(away).tolist() == [True] * 30 + [False] * (len(away) - 30)


def test_a_regressor_is_adapted_at_its_controls_own_ages():
    cohort, new = study()[np.r_[:60:3, 1:60:3]], study(300, seed=1)[:200]
    new = new[new.table["site"] != 13]
    regressor = gs.SurfaceRegressor("linear-regions", surface=SURFACE, progress=False)
    regressor.fit(cohort.read(), cohort.table["AGE"])
    maps, ages = new.read() + 0.3 * MASK[:, None], new.table["AGE"].to_numpy()
    young = ages < 60
    assert abs((regressor.adapt(maps[young], ages[young]).predict(maps) - regressor.predict(new.read())).mean()) < 1.5
    with pytest.warns(UserWarning, match="taken to be like the training people"):
        regressor.adapt(maps[young])


def test_adapting_uses_the_controls_alone_and_needs_five():
    clf, new = gs.SurfaceClassifier(progress=False).fit(study(), "dx"), study(seed=1, site="x")
    with pytest.warns(UserWarning, match="Only the 60 scans whose dx is CN"):
        adapted = clf.adapt(new)
    np.testing.assert_array_equal(adapted.outputs(new), clf.adapt(new[:60]).outputs(new))
    with pytest.raises(gs.InputError, match=r"at least 5 controls.* has 4"):
        clf.adapt(new[:4])

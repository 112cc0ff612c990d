import json

import numpy as np
import pandas as pd
import pytest
from safetensors.numpy import load_file
from scipy import stats

import geosurf as gs
from geosurf.stats import Norms, calibration_table


def people(count, seed=0, sites=("a",), features=20):
    """A table whose mean falls with log age and whose SD halves over life, its covariates, and its true z-scores."""
    random = np.random.default_rng(seed)
    covariates = pd.DataFrame({"age": random.uniform(5, 85, count), "site": np.resize(sites, count)})
    z, ages = random.normal(size=(count, features)), covariates[["age"]].to_numpy()
    values = 40 - 3 * np.log(ages) + (1.5 - ages / 100) * z
    return pd.DataFrame(values, columns=[f"r{each}" for each in range(features)]), covariates, z


def assert_standard(table, slack=1):
    assert table["mean"].abs().max() < 0.15 * slack and (table["sd"] - 1).abs().max() < 0.12 * slack, table


def test_curves_recover_the_true_scores_where_a_line_does_not():
    (values, covariates, _), (new, theirs, truth) = people(400), people(500, 1)
    errors = [(Norms(curves).fit(values, covariates).transform(new, theirs) - truth).stack().std() for curves in (1, 0)]
    assert errors[0] < 0.13 and errors[1] > 0.5


def test_a_straight_line_stays_one_and_is_extrapolated():
    random = np.random.default_rng(0)
    ages = pd.DataFrame({"age": random.uniform(60, 80, 200)})
    norms = Norms().fit(10 - 0.1 * ages.to_numpy() + random.normal(0, 0.2, (200, 30)), ages)
    medians = norms.at_centiles(pd.DataFrame({"age": [40, 70, 100]}), [50])[0].mean(axis=1)
    np.testing.assert_allclose(medians, [6, 3, 0], atol=0.05)
    assert not norms.model_.effects[1:].any()


def test_one_measure_may_bend_widen_and_be_skewed_among_many_that_do_not():
    def draw(count, seed):
        random = np.random.default_rng(seed)
        ages = random.uniform(20, 90, count)
        values = random.normal(100, 5, (count, 40))
        values[:, 0] = np.exp(2 + (ages / 70) ** 3 + 0.5 * random.normal(size=count))
        values[:, 1] = ages / 20 * random.normal(size=count)
        return values, pd.DataFrame({"age": ages})

    norms, (values, ages) = Norms().fit(*draw(500, 0)), draw(3000, 1)
    z = norms.transform(values, ages)
    for feature, slack in ((0, 1.5), (1, 1.5), (slice(2, None), 0.5)):  # one feature's sampling error is not averaged
        assert_standard(calibration_table(z[:, feature], ages), slack)
    assert abs(stats.skew(z[:, 0])) < 0.3
    np.testing.assert_allclose(norms.centiles(norms.at_centiles(ages[:5], [10])[0], ages[:5]), 10)


def test_held_out_real_controls_are_standard_at_every_age(brains, real_data):
    maps, table, inside = brains
    assert_standard(calibration_table(Norms().cross_validate(maps[:, inside][:, ::10], table[["AGE"]]), table))
    oasis = pd.read_csv(real_data / "tables/oasis/oasis1_aseg.csv").query("not CDR > 0")
    volumes = oasis.filter(regex="^(Left|Right)-").loc[:, lambda each: (each > 0).all()]
    assert_standard(calibration_table(Norms().cross_validate(volumes, oasis[["Age", "M/F", "ICV"]]), oasis))


def with_sites(values, covariates):
    level, spread = ({"a": 0, "b": 2, "c": -1, "d": 1}, {"a": 1, "b": 1.6, "c": 0.6, "d": 1.3})
    mean = 40 - 3 * np.log(covariates[["age"]].to_numpy())
    shift = np.outer(covariates.site.map(level), np.linspace(0.5, 1.5, values.shape[1]))
    return mean + shift + (values - mean).mul(covariates.site.map(spread), axis=0), covariates


def test_sites_differ_in_level_and_spread_and_a_new_one_is_added():
    norms = Norms().fit(*with_sites(*people(300, 0, list("abc"))[:2]))
    values, covariates = with_sites(*people(2000, 1, list("abcd"))[:2])
    old = covariates.site != "d"
    before = norms.transform(values[old], covariates[old])
    with pytest.raises(gs.InputError, match=r"site is 'd'.*adapt"):
        norms.transform(values, covariates)
    assert norms.adapt(*with_sites(*people(30, 2, ["d"])[:2])) is norms
    z = norms.transform(values, covariates)
    assert_standard(calibration_table(z, covariates))
    pd.testing.assert_frame_equal(z[old], before)


def test_norms_without_sites_are_adapted_too():
    values, covariates, _ = people(200)
    norms, (new, theirs) = Norms().fit(values, covariates[["age"]]), with_sites(*people(400, 1, ["b"])[:2])
    before = norms.transform(values, covariates[["age"]])
    assert_standard(calibration_table(norms.adapt(new[:30], theirs[:30]).transform(new[30:], theirs[30:]), theirs[30:]))
    pd.testing.assert_frame_equal(norms.transform(values, covariates[["age"]]), before)
    norms.adapt(new[:30] + 5, theirs[["age"]][:30])
    assert_standard(calibration_table(norms.transform(new[30:] + 5, theirs[["age"]][30:]), theirs[30:]))


def test_a_small_site_is_shrunk_and_a_tiny_one_gives_nobody_away(tmp_path):
    values, covariates, _ = people(207, features=200)
    covariates["site"] = ["big"] * 200 + ["small"] * 6 + ["one"]
    with pytest.warns(UserWarning, match="site one: fewer than 5 controls"):
        norms = Norms().fit(values, covariates)
    new, theirs, truth = people(200, 1, ["small", "one"], features=200)
    assert (norms.transform(new, theirs) - truth).stack().std() < 0.3  # the small site's own mean is 0.41 off
    norms.save(tmp_path / "norms")
    arrays = load_file(tmp_path / "norms/norms.safetensors")
    known = np.vstack([each.reshape(-1, 200) for each in arrays.values() if each.shape[-2:] == (200, 1)]).T
    own = values.to_numpy()[-1]
    assert (own - known @ np.linalg.lstsq(known, own)[0]).std() > 0.85 * own.std()
    assert str(covariates.age.min()) not in (tmp_path / "norms/norms.json").read_text()


def test_missing_values_and_covariates_spoil_only_themselves():
    values, covariates, truth = people(300)
    values.iloc[::3, 0], values.iloc[4:, 1], values["r2"] = np.nan, np.nan, 7.0
    with pytest.warns(UserWarning, match=r"too few controls have them: r1|don't vary among controls: r2"):
        norms = Norms().fit(values, covariates)
    with pytest.warns(UserWarning, match="row 5: one of age is missing"):
        z = norms.transform(values[values.columns[::-1]], covariates.assign(age=covariates.age.drop(5)))
    assert z.loc[5].isna().all() and z.r1.isna().all() and (z.r2.drop(5) == 0).all() and z.r0.count() == 199
    assert (z.r0 - truth[:, 0]).std() < 0.25


def test_a_cohort_its_array_and_saved_norms_agree(tmp_path):
    cohort = gs.simulate({"CN": 40}, order=3).cohort
    norms = Norms().fit(cohort)
    z, covariates = norms.transform(cohort), cohort.table[["age", "sex", "site"]]
    maps = cohort.read()[..., 0]
    of_array = Norms(surface=cohort.surface).fit(maps, covariates).transform(maps, covariates)
    assert np.abs(of_array - z[..., 0]).mean() < 0.02 and not z[:, ~cohort.surface.mask].any()
    norms.save(tmp_path / "norms")
    np.testing.assert_array_equal(Norms.load(tmp_path / "norms").transform(cohort), z)
    assert cohort.ids[0] not in json.dumps(json.loads((tmp_path / "norms/norms.json").read_text()))
    with pytest.raises(gs.InputError, match=r"The norms are of Cortex\(3\)"):
        norms.transform(gs.simulate({"CN": 5}, order=2).cohort)


def test_a_person_with_many_scans_counts_once():
    values, covariates, _ = people(100)
    rows = np.r_[:100, [0] * 40]
    named = covariates.assign(participant_id=[f"p{each:03}" for each in range(100)])
    once, often = (Norms().fit(values.iloc[r], named.iloc[r]).transform(values, covariates) for r in (rows[:100], rows))
    assert (once - often).stack().std() < 0.1


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ({"note": [f"n{each}" for each in range(50)]}, "note has 50 different values"),
        ({"dose": np.arange(50) == 3}, "dose is the same for all but 1"),
        ({"age": ["89+"] + [70.5] * 49}, "age is '89\\+', which is not a number"),
        ({"age": [np.nan, *range(49)]}, "age is missing for row 0"),
    ],
)
def test_covariates_that_give_no_norms_are_refused(column, message):
    values, covariates, _ = people(50)
    with pytest.raises(gs.InputError, match=message):
        Norms().fit(values, covariates.assign(**column))

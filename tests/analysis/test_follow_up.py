import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.statistics import logrank_test

from geosurf import InputError
from geosurf.analysis import ExplanationSpace, fit_survival, fit_trajectories
from geosurf.analysis.mixed import fit_at_variances
from geosurf.analysis.survival import conversions


@pytest.fixture(scope="module")
def oasis(real_data):
    """The analysis of OASIS-2, and its visits as pandas alone prepares them, with the clusters."""
    path = real_data / "tables/oasis/oasis2_longitudinal.csv"
    space = ExplanationSpace(threshold=0, bootstrap=0).fit(path)
    visits = pd.read_csv(path).rename(columns={"Subject ID": "id", "M/F": "sex"})
    visits["months"] = visits["MR Delay"] / (365.25 / 12)
    visits["age"] = visits.groupby("id").Age.transform("first")
    visits["demented"] = (visits.Group == "Demented").astype(int)
    visits["converter"] = visits.id.isin(space.ids_[space.reference_.people.cluster == "converter"]).astype(int)
    return space.reference_, visits


@pytest.mark.parametrize("score", ["MMSE", "CDR"])
def test_oasis_slopes_are_statsmodels(oasis, score):
    reference, visits = oasis
    visits = visits[visits.months <= 72].dropna(subset=score)
    fit = smf.mixedlm(f"{score} ~ age + sex + (demented + converter) * months", visits, groups="id").fit()
    slopes = reference.trajectories[score.lower()].slopes.query("cluster != 'all' and diagnosis != 'all'")
    assert len(slopes) == 4
    for row in slopes.itertuples():
        terms = {
            "months": 1,
            "demented:months": row.diagnosis == "Demented",
            "converter:months": row.cluster != "stable",
        }
        test = fit.t_test(12 * pd.Series(terms, fit.fe_params.index, float).fillna(0).to_numpy()[None])
        assert row.slope == pytest.approx(test.effect.item(), abs=1e-4)
        assert row.upper - row.lower > 0.9 * np.ptp(test.conf_int())


def test_oasis_curves_are_lifelines(oasis):
    reference, visits = oasis
    rows = []
    for _, own in visits.groupby("id"):
        risen = own.months[(own.CDR.iloc[0] < own.CDR) & (own.months <= 72)]
        if own.CDR.iloc[0] < 1:
            rows.append((risen.min() if len(risen) else min(own.months.max(), 72), len(risen) > 0, own.converter.max()))
    times = pd.DataFrame(rows, columns=["months", "event", "converter"])
    stable, converter = (times[times.converter == code] for code in (0, 1))
    for name, own in {"stable": stable, "converter": converter}.items():
        fit = KaplanMeierFitter().fit(own.months, own.event)
        ours = reference.survival.curves[reference.survival.curves.cluster == name].drop(columns="cluster")
        expected = np.column_stack([fit.timeline, fit.survival_function_, fit.confidence_interval_])
        np.testing.assert_allclose(ours, expected, atol=1e-5)
    test = logrank_test(stable.months, converter.months, stable.event, converter.event)
    assert reference.survival.log_rank_p == pytest.approx(test.p_value)
    cox = CoxPHFitter().fit(times, "months", "event")
    assert reference.survival.hazard_ratios.hazard_ratio[0] == pytest.approx(cox.hazard_ratios_.converter)


def test_planted_slopes_and_rates_lie_in_their_intervals(space, simulated):
    """A cluster's truth is the mean of what was planted in its members."""
    truth = simulated.truth.drop_duplicates("participant_id").set_index("participant_id").loc[space.ids_]
    people = space.reference_.people.assign(group=truth.group.to_numpy())
    people["slope"] = simulated.slopes.stack()[list(zip(people.diagnosis, people.group, strict=True))].to_numpy()
    people["hazard"] = -np.log1p(-people.group.map(simulated.conversion_rates))
    slopes = space.reference_.trajectories["mmse"].slopes.set_index(["cluster", "diagnosis"])
    rates = space.reference_.survival.rates.set_index("cluster")
    for name, members in people.groupby("cluster"):
        assert slopes.lower[name, "all"] < members.slope.mean() < slopes.upper[name, "all"]
        assert rates.lower[name] < members.hazard.mean() < rates.upper[name]
    assert slopes.upper["converter", "MCI"] < slopes.lower["stable", "MCI"]
    assert space.reference_.survival.hazard_ratios.lower[0] > 1


def visits_of(scores, name="mmse", months=(0, 12, 24)):
    rows = [(person, *visit) for person, own in enumerate(scores) for visit in zip(months, own, strict=False)]
    return pd.DataFrame(rows, columns=["person", "months", name])


def groups(count):
    return pd.DataFrame({"cluster": ["stable", "converter"] * (count // 2), "diagnosis": ["CN", "AD"] * (count // 2)})


def test_without_variance_between_people_the_model_is_least_squares():
    noise = np.random.default_rng(0).normal(size=(40, 3))
    visits = visits_of(25 - np.outer(np.arange(40) % 2, [3, 4, 5]) + noise - noise.mean(axis=1, keepdims=True))
    fitted = fit_trajectories(groups(40), visits, "mmse")  # the cluster repeats the diagnosis, too
    ols = smf.ols("mmse ~ I(person % 2) * months", visits).fit().params
    assert fitted.person_sd == 0
    start = fitted.curves.query("cluster == 'converter' and diagnosis == 'AD'").expected.iloc[0]
    assert start == pytest.approx(ols.iloc[0] + ols.iloc[1])
    assert fitted.slopes.slope[0] == pytest.approx(12 * ols.months)


def test_slope_intervals_cover_groups_that_mix_slopes_and_do_not_add_up():
    rng, months, covered = np.random.default_rng(0), np.arange(0, 49, 12), []
    people = pd.DataFrame({"cluster": ["a", "b"] * 40, "diagnosis": ["CN"] * 40 + ["AD"] * 40})
    truth = {("a", "CN"): 0, ("b", "CN"): -0.2, ("a", "AD"): -0.5, ("b", "AD"): -1.5}
    usual = np.array([truth[cell] for cell in people.itertuples(index=False)])
    for _ in range(25):
        scores = rng.normal(20, 2, (80, 1)) + np.outer(rng.normal(usual, 0.7), months / 12) + rng.normal(size=(80, 5))
        slopes = fit_trajectories(people, visits_of(scores, months=months), "mmse").slopes
        slopes = slopes.set_index(["cluster", "diagnosis"])
        covered += [slopes.lower[cell] < slope < slopes.upper[cell] for cell, slope in truth.items()]
        assert (slopes.upper - slopes.lower).max() < 1.6
    assert np.mean(covered) >= 0.93


def test_the_jackknife_is_the_fit_without_each_person():
    rng, person = np.random.default_rng(0), np.repeat(np.arange(12), [2, 3, 5] * 4)
    design, scores = np.column_stack([np.ones(40), rng.normal(size=40)]), rng.normal(size=40)
    fit, rest = fit_at_variances(design, scores, person, 1.5, 0.5), person != 4
    covariance = 1.5**2 * (person[rest, None] == person[rest]) + 0.5**2 * np.eye(rest.sum())
    without = sm.GLS(scores[rest], design[rest], covariance).fit().params
    np.testing.assert_allclose(fit.coefficients - fit.influences[4], without, atol=1e-7)


def test_a_model_that_cannot_be_fitted_says_why():
    with pytest.raises(InputError, match="mixed model of CDR failed: the score never changes"):
        fit_trajectories(groups(20), visits_of([[0, 0, 0], [1, 1, 1]] * 10, "cdr"), "cdr")
    with pytest.raises(InputError, match="at least 5 people"):
        fit_trajectories(groups(20), visits_of([[29]] * 20), "mmse")


def test_projection_covers_people_who_have_slopes_of_their_own():
    rng = np.random.default_rng(0)
    months = np.arange(0, 49, 12)
    scores = rng.normal(18, 2, (1400, 1)) + rng.normal(-0.5, 0.6, (1400, 1)) * months / 12 + rng.normal(size=(1400, 5))
    fitted = fit_trajectories(groups(400), visits_of(scores[:400], months=months), "mmse")
    for known in (True, False):
        bands = [fitted.project("stable", None, own[0] if known else None) for own in scores[400:]]
        inside = [
            band["lower"][-1] <= own[-1] <= band["upper"][-1] for band, own in zip(bands, scores[400:], strict=True)
        ]
        assert np.mean(inside) == pytest.approx(0.95, abs=0.03)


def test_each_person_converts_at_most_once_and_is_censored_at_72_months():
    courses = [[0, 0.5, 1, 1], [0.5, 0, 0.5], [0, 0, 0, 0.5], [1, 2], [0.5, 0, 1], [0]]
    times = conversions(visits_of(courses, "cdr", (0, 12, 24, 84)))
    assert times.to_numpy().tolist() == [[0, 12, True], [1, 24, False], [2, 72, False], [4, 24, True]]


def test_a_cluster_without_conversions_has_no_hazard_ratio():
    survival = fit_survival(groups(20), visits_of([[0, 0, 0], [0, 0, 0.5]] * 10, "cdr"))
    assert survival.hazard_ratios.empty and "no finite hazard ratio" in survival.note
    assert survival.rates.rate.tolist() == [0, 0.5]

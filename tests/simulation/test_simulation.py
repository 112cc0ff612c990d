import json
import shlex

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import geosurf as gs
from geosurf.anatomy.templates import template


@pytest.fixture(scope="module")
def large():
    return gs.simulate({"CN": 600, "MCI": 500, "AD": 200, "FTD": 200}, order=3)


def linear_accuracy(cohort):
    model = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, class_weight="balanced"))
    return cross_val_score(model, cohort.read()[..., 0], cohort.table.diagnosis, scoring="balanced_accuracy").mean()


def test_is_about_as_hard_as_real_data():
    scores = [linear_accuracy(gs.simulate({"CN": 100, "AD": 80}, order=4, seed=seed).cohort) for seed in range(3)]
    assert 0.8 < np.mean(scores) < 0.9


def test_without_an_effect_only_a_confounded_site_tells_the_classes_apart():
    plain, confounded = (
        gs.simulate({"CN": 80, "AD": 80}, order=3, effect=0, site_effect=0.05, confounding=share) for share in (0, 0.9)
    )
    assert (confounded.truth.severity == 0).all()
    assert linear_accuracy(plain.cohort) < 0.62
    assert linear_accuracy(confounded.cohort) > 0.85


def test_a_seed_gives_the_same_people_at_every_order():
    coarse = gs.simulate({"CN": 2, "FTD": 1}, order=2, seed=5).cohort
    fine = gs.simulate({"FTD": 1, "CN": 2}, order=6, seed=5, features=["sulc", "thickness", "curv"]).cohort
    pd.testing.assert_frame_equal(coarse.table, fine.table)
    pd.testing.assert_frame_equal(coarse.regions, fine.regions)
    np.testing.assert_array_equal(coarse.read().reshape(3, 2, -1), fine.read()[..., 1].reshape(3, 2, -1)[..., :162])
    assert not np.array_equal(coarse.read(), gs.simulate({"CN": 2, "FTD": 1}, order=2, seed=6).cohort.read())
    cortex = fine.surface.mask
    assert not fine.read()[:, ~cortex].any()
    for values, name in zip(fine.read(0).T, fine.features, strict=True):
        assert np.corrcoef(values[cortex], template(name, 6)[cortex])[0, 1] > 0.75


@pytest.mark.parametrize("disease", ["AD", "FTD"])
def test_patients_lose_the_stated_pattern_on_average(large, disease):
    table, truth, cortex = large.cohort.table, large.truth, large.cohort.surface.mask
    design = np.column_stack(
        [np.ones(len(table)), table.age - 70, *(truth.severity * (truth.disease == d) for d in ("AD", "FTD"))]
    )
    slopes = np.linalg.lstsq(design, large.cohort.read()[:, cortex, 0])[0]
    slopes /= slopes[0]
    loss = -slopes[2 if disease == "AD" else 3]
    np.testing.assert_allclose(loss, large.patterns[disease][cortex], atol=0.035)
    assert np.corrcoef(loss, large.patterns[disease][cortex])[0, 1] > 0.95
    assert slopes[1].mean() == pytest.approx(-0.0022, abs=0.0005)


def test_regions_change_as_planted_and_vary_as_in_real_controls(large):
    regions, truth = large.cohort.regions, large.truth
    healthy = regions[truth.disease == "none"]
    assert (healthy.std() / healthy.mean()).filter(like="thickness:").between(0.05, 0.12).all()
    ratio = regions[(truth.disease == "AD") & truth.severity.between(0.8, 1.2)].mean() / healthy.mean()
    assert ratio["volume:lh_hippocampus"] == pytest.approx(0.83, abs=0.04)
    assert ratio["volume:rh_lateral_ventricle"] > 1.2
    assert {"lh_hippocampus", "rh_inferiortemporal"} < set(large.planted_regions["AD"])
    assert "lh_precentral" not in large.planted_regions["AD"]


def test_follow_up_has_the_planted_slopes_and_conversion_rates(large):
    people = large.truth.assign(diagnosis=large.cohort.table.diagnosis, start=large.cohort.table.cdr)
    visits = large.follow_up.merge(people, on="participant_id")
    within = visits[["months", "mmse"]] - visits.groupby("participant_id")[["months", "mmse"]].transform("mean")
    for (diagnosis, group), own in within.groupby([visits.diagnosis, visits.group]):
        slope = 12 * (own.months @ own.mmse) / (own.months @ own.months)
        assert slope == pytest.approx(large.slopes.loc[diagnosis, group], abs=0.1)
    later = visits[(visits.months == 48) & (visits.start < 1)]
    for group, own in later.groupby("group"):
        assert (own.cdr == own.start).mean() == pytest.approx((1 - large.conversion_rates[group]) ** 4, abs=0.06)
    assert 0.4 < (visits.months == 72).sum() / len(people) < 0.7


@pytest.mark.parametrize(("order", "scans"), [(3, 1), (5, 2)])
def test_the_printed_command_prepares_the_same_cohort(cli, tmp_path, monkeypatch, order, scans):
    monkeypatch.chdir(tmp_path)
    sizes = ["--cn", 2, "--mci", 0, "--ad", 1, "--ftd", 1]
    features = ["--feature", "thickness", "--feature", "sulc", "--feature", "curv"]
    said = cli("simulate", "--out", "my study", *sizes, *features, "--order", order, "--scans", scans).out
    assert cli(*shlex.split(said.split("Next: geosurf ")[1])).code == 0

    study = gs.simulate({"CN": 2, "AD": 1, "FTD": 1}, order=order, scans=scans, features=features[1::2])
    prepared = gs.Cohort.open("cohort")
    assert prepared.simulated
    pd.testing.assert_frame_equal(prepared.keys, study.cohort.keys)
    np.testing.assert_allclose(prepared.read(), study.cohort.read(), atol=1e-6)
    np.testing.assert_allclose(prepared.regions[study.cohort.regions.columns], study.cohort.regions)
    np.testing.assert_array_equal(prepared.follow_up.mmse, study.follow_up.mmse)
    pattern = np.concatenate([gs.io.read_map(f"my study/truth/{side}.AD.pattern.mgh") for side in ("lh", "rh")])
    np.testing.assert_array_equal(pattern, study.patterns["AD"])
    truth = json.loads((tmp_path / "my study/truth/truth.json").read_text())
    assert truth["mmse_slopes"]["CN"]["converter"] == -0.54
    assert "already exists" in cli("simulate", "--out", "my study").err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sizes": {"PD": 3}}, "no simulated diagnosis 'PD'"),
        ({"sizes": {"CN": -1}}, "number of CN"),
        ({"sizes": {"CN": 0}}, "0 scans"),
        ({"sizes": {"CN": 50_000}, "order": 7}, "GiB"),
        ({"order": 8, "scans": 0}, "2 problems"),
        ({"features": ["myelin"]}, "no simulated feature"),
        ({"confounding": float("nan")}, "confounding"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(gs.InputError, match=message):
        gs.simulate(**arguments)

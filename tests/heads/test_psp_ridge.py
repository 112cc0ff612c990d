"""The linear model xsit-local."""

import numpy as np
import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

import geosurf as gs
from geosurf.heads import additive, ridge

SIZES = {"CN": 40, "AD": 25, "FTD": 15}


@pytest.fixture(scope="module")
def cohort():
    return gs.simulate(SIZES, order=3, effect=2, features=("thickness", "sulc")).cohort


@pytest.fixture(scope="module", params=["two classes", "three classes", "regression"])
def fitted(request, cohort):
    if request.param == "regression":
        return gs.SurfaceRegressor("xsit-local").fit(cohort, "mmse")
    return gs.SurfaceClassifier("xsit-local", classes=["CN", "AD"] if request.param == "two classes" else None).fit(
        cohort, "diagnosis"
    )


def test_the_solver_is_weighted_ridge_regression():
    torch.manual_seed(0)
    sample = ridge.Sample(torch.randn(30, 5, 3), torch.randn(30, 2), torch.randn(30, 2), torch.rand(30) + 0.5)
    priors, token_prior = ridge.Priors(torch.rand(3), torch.rand(2), None), torch.tensor([0.5, 0, 0.1, 0.3, 0.1])
    scales = torch.cat([(token_prior[:, None] * priors.entry).flatten(), priors.covariate]).sqrt()
    features = torch.cat([sample.tokens.flatten(1), sample.covariates], dim=1) * scales
    peer = Ridge(alpha=1).fit(features, sample.targets, sample_weight=sample.weight / sample.weight.mean())
    np.testing.assert_allclose(
        ridge.solve(sample, priors, token_prior).predict(sample), peer.predict(features), atol=1e-4
    )


def test_evidence_compares_distances_to_real_training_patches(fitted, cohort):
    net, sources = fitted.trained_.net, fitted.prototypes_
    tokens = net.encode(torch.tensor(cohort.read()))
    u = net.head.coordinates(tokens.local).double()
    rows = np.array([list(cohort.ids).index(person) for person in sources["participant_id"]])
    assert set(fitted.split_["part"][rows]) == {"train"}
    prototypes = u[rows, sources["patch"]].unflatten(0, (-1, u.shape[1]))
    output = u.shape[2] - 1
    own, rival = prototypes[-1, :, output], prototypes[:-1, :, output].mean(dim=0)
    kept = own != rival
    distances = ((u[..., output] - rival) ** 2 - (u[..., output] - own) ** 2) / (2 * (own - rival))
    activation = net.head.activation(tokens)[..., output].double()
    torch.testing.assert_close(activation[:, kept], distances[:, kept], atol=1e-4, rtol=0)
    assert (own[kept] > rival[kept]).all()
    assert not activation[:, ~kept].any()
    assert 0 < kept.sum() <= net.backbone.layout.on_surface.sum() / 3
    if fitted.trained_.classes:
        assert list(cohort.table["diagnosis"][rows]) == list(sources["label"])


def test_patches_covariates_and_offset_add_up_to_the_output(fitted, cohort):
    net = fitted.trained_.net
    tokens = net.encode(torch.tensor(cohort.read()))
    evidence = net.head.evidence(tokens, 0)
    torch.testing.assert_close(evidence.local.sum(dim=1) + evidence.remainder, net.decode(tokens)[:, 0])
    covariates = fitted.covariate_evidence(cohort)
    assert covariates.shape[1] == 4
    assert covariates["mean of thickness"].std() > 0
    offset = fitted.explain(cohort).remainder - covariates.sum(axis=1)
    assert np.ptp(offset) < 1e-3


def test_a_patch_is_judged_by_its_own_neighbourhood(cohort):
    clf = gs.SurfaceClassifier("xsit-local", classes=["CN", "AD"]).fit(cohort, "diagnosis")
    maps = cohort.read([0, 0])
    left = np.arange(maps.shape[1]) < maps.shape[1] // 2
    maps[1, left, 0] *= 0.8
    before, after = clf.explain(maps).maps
    np.testing.assert_allclose(before[~left], after[~left], atol=1e-8)
    assert after[left].sum() > before[left].sum()


def test_one_artefact_has_a_bounded_say(cohort):
    net = gs.SurfaceClassifier("xsit-local", classes=["CN", "AD"]).fit(cohort, "diagnosis").trained_.net
    maps = torch.tensor(cohort.read([0, 0]))
    maps[:, np.flatnonzero(cohort.surface.mask)[100], 0] = torch.tensor([5e3, 5e4])
    large, larger = net.head.covariate_evidence(net.encode(maps))
    torch.testing.assert_close(large, larger)


def test_repeat_scans_do_not_make_chance_look_certain():
    random = np.random.default_rng(0)
    people, surface = np.repeat(np.arange(40), 3), gs.Icosphere(2)
    maps = random.normal(size=(40, 162))[people] + 0.1 * random.normal(size=(120, 162))
    clf = gs.SurfaceClassifier("xsit-local", surface=surface).fit(maps, people % 2, groups=people)
    assert np.abs(clf.predict_proba(random.normal(size=(200, 162))) - 0.5).mean() < 0.12


def test_a_cohort_solved_in_parts_does_as_well(monkeypatch):
    train, test = (gs.simulate({"CN": 60, "AD": 60}, order=2, effect=2, seed=seed).cohort for seed in (0, 1))
    whole = gs.SurfaceClassifier("xsit-local").fit(train, "diagnosis").predict_proba(test)[:, 0]
    monkeypatch.setattr(additive, "MOST_SCANS", 50)
    parts = gs.SurfaceClassifier("xsit-local").fit(train, "diagnosis").predict_proba(test)[:, 0]
    patients = test.table["diagnosis"] == "AD"
    assert not np.allclose(whole, parts)
    assert roc_auc_score(patients, parts) > roc_auc_score(patients, whole) - 0.03 > 0.85


@pytest.mark.parametrize("sign", [1, -1])
def test_a_skewed_target_is_fitted_on_its_own_scale(sign):
    random = np.random.default_rng(0)
    cause = random.uniform(-1, 1, 240)
    maps, y = 0.5 * cause[:, None] + random.normal(size=(240, 162)) / 4, sign * np.exp(1.5 * cause)
    model = gs.SurfaceRegressor("xsit-local", surface=gs.Icosphere(2)).fit(maps[:160], y[:160])
    best_line = np.polyval(np.polyfit(cause, y, 1), cause[160:])
    assert np.abs(model.predict(maps[160:]) - y[160:]).mean() < 0.6 * np.abs(best_line - y[160:]).mean()


def test_settings_for_gradient_descent_are_not_dropped_silently(cohort):
    with pytest.warns(UserWarning, match="learning_rate has no effect"):
        gs.SurfaceClassifier(learning_rate=0.1).fit(cohort, "diagnosis")

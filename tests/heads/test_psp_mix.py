"""The default model, xsit-mix, on simulated people with planted patterns."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.linear_model import Ridge
from sklearn.metrics import adjusted_rand_score, roc_auc_score

import geosurf as gs
from geosurf.heads import additive
from geosurf.heads.mixture import scores
from geosurf.heads.ridge import Places, Sample

SPHERE = gs.Icosphere(3)
PATTERNS = np.exp((SPHERE.vertices[[0, 6, 8]] @ SPHERE.vertices.T - 1) / 0.12)
_SMOOTH = np.exp((SPHERE.vertices @ SPHERE.vertices.T - 1) / 0.006)


def people(count, patterns=3, seed=0, effect=0.25):
    """Maps, labels, and each one's loadings. A patient has mostly one of the first ``patterns``."""
    random = np.random.default_rng(seed)
    noise = random.normal(size=(count, SPHERE.n_vertices)) @ _SMOOTH
    maps = 2.5 + 0.15 * noise / noise.std() + 0.1 * random.normal(size=(count, 1))
    ill = np.arange(count) % 2
    loadings = ill[:, None] * random.uniform(0.5, 1.5, (count, 1)) * random.dirichlet([0.1] * patterns, count) * effect
    return maps - loadings @ PATTERNS[:patterns], ill, loadings


def classifier(**options):
    return gs.SurfaceClassifier("xsit-mix", surface=SPHERE, options=options)


def auc(clf, maps, ill):
    return roc_auc_score(ill, clf.predict_proba(maps)[:, 1])


@pytest.fixture(scope="module")
def mixed():
    return classifier().fit(*people(200)[:2])


@pytest.fixture(scope="module")
def cohort():
    return gs.simulate({"CN": 40, "AD": 25, "FTD": 25}, order=3, effect=2, features=("thickness", "sulc")).cohort


@pytest.fixture(scope="module", params=["two kinds", "three classes", "regression"])
def fitted(request, cohort):
    if request.param == "regression":
        return gs.SurfaceRegressor("xsit-mix").fit(cohort, "mmse")
    classes = {"CN": "CN", "ill": ["AD", "FTD"]} if request.param == "two kinds" else None
    return gs.SurfaceClassifier("xsit-mix", classes=classes).fit(cohort, "diagnosis")


def test_a_score_is_weighted_ridge_regression_and_knows_its_held_out_predictions():
    torch.manual_seed(0)
    layout = gs.TokenLayout(SPHERE, SPHERE.patches(0), 3, groups=np.array([0, 1, 1]))
    sample = Sample(torch.randn(30, 20, 3), torch.randn(30, 2), torch.randn(30, 1), torch.rand(30) + 0.5)
    problem = scores._Problem.of(sample, torch.rand(20), Places.of(layout, 1, sample.tokens))
    solution, held_out = problem.solve()
    scales = torch.cat([problem.variance.flatten(), problem.covariate_variance]).sqrt()
    features, weights = torch.cat([sample.tokens.flatten(1), sample.covariates], dim=1) * scales, problem.sample.weight
    peer = Ridge(scores._NOISE).fit(features, sample.targets[:, 0], weights)
    np.testing.assert_allclose(solution.predict(sample)[:, 0], peer.predict(features), atol=1e-4)
    peer.fit(features[1:], sample.targets[1:, 0], weights[1:])
    assert held_out[0] == pytest.approx(peer.predict(features[:1])[0], abs=2e-3)


def test_the_output_follows_from_distances_to_the_named_training_patches(fitted, cohort):
    net, sources = fitted.trained_.net, fitted.prototypes_
    head, tokens = net.head, net.encode(torch.tensor(cohort.read()))
    slots, count = head._used, head.layout.n_local
    u = head.coordinates(tokens.local)[..., slots].double()
    rows = torch.tensor(pd.Index(cohort.ids).get_indexer(sources["participant_id"])).view(len(slots), 2, count)
    control, own = (u.gather(0, each.T[None]) for each in rows.unbind(dim=1))
    nearer = ((u - control) ** 2 - (u - own) ** 2).sum(dim=1) / 2
    found = nearer + head.offsets[slots] + head.covariates(tokens) @ head.slopes[:, slots]
    pooled = torch.stack([found[:, slots // head.slots == each].logsumexp(dim=1) for each in range(len(head.gains))], 1)
    expected, outputs = head.gains * pooled + head.shifts, head(tokens).double()
    if fitted.trained_.classes:
        torch.testing.assert_close(outputs[:, 1:] - outputs[:, :1], expected, atol=1e-3, rtol=0)
        observed = fitted.targets(cohort, "diagnosis").values[rows.flatten()].astype(int)
        assert [fitted.trained_.classes[each] for each in observed] == list(sources["label"])
    else:
        torch.testing.assert_close(outputs, expected * head.stretch(expected), atol=1e-3, rtol=0)


def test_evidence_adds_up_and_carries_most_of_the_output(fitted, cohort):
    net = fitted.trained_.net
    tokens = net.encode(torch.tensor(cohort.read()))
    for target, output in enumerate(net.decode(tokens).T):
        evidence = net.head.evidence(tokens, target)
        torch.testing.assert_close(evidence.local.sum(dim=1) + evidence.remainder, output, atol=1e-4, rtol=0)
        assert evidence.local.sum(dim=1).std() > 2 * evidence.remainder.std()


def test_it_finds_the_planted_subtypes(mixed, tmp_path):
    maps, ill, loadings = people(300, seed=1)
    shares = mixed.predict_subtype(maps)
    assert shares.shape == (300, 3)
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert adjusted_rand_score(loadings[ill == 1].argmax(axis=1), shares[ill == 1].argmax(axis=1)) > 0.6
    likeness = np.corrcoef(-mixed.subtype_maps_[..., 0], PATTERNS)[:3, 3:]
    assert sorted(likeness.argmax(axis=1)) == [0, 1, 2]
    assert likeness.max(axis=1).min() > 0.75
    assert mixed.subtypes_["people"].sum() == 100
    assert 0.7 < mixed.subtypes_["stability"].min() < 1

    mixed.save(tmp_path / "run")
    shared = gs.load(tmp_path / "run" / "model")
    np.testing.assert_array_equal(shared.subtype_maps_, mixed.subtype_maps_)
    table = shared.prediction_table(maps)
    np.testing.assert_allclose(table[[f"subtype_{name}" for name in shared.subtypes_.index]], shares, atol=1e-6)
    assert list(table["subtype"]) == list(shared.subtypes_.index[shares.argmax(axis=1)])


def test_a_subtype_map_is_its_members_mean_minus_the_controls(mixed):
    maps, ill, _ = people(200)
    best = mixed.predict_subtype(maps).argmax(axis=1)
    expected = [maps[(best == each) & (ill == 1)].mean(axis=0) - maps[ill == 0].mean(axis=0) for each in range(3)]
    np.testing.assert_allclose(mixed.subtype_maps_[..., 0], expected, atol=1e-5)


def test_with_random_patches_as_prototypes_most_of_the_accuracy_is_gone(mixed):
    training, test, found = torch.tensor(people(200)[0]).float()[..., None], people(300, seed=1)[:2], []
    net = mixed.trained_.net
    coordinates = net.head.coordinates(net.encode(training).local)
    for seed in range(10):
        other, random = copy.deepcopy(mixed), torch.Generator().manual_seed(seed)
        rows = torch.randint(200, net.head.prototype_coordinates.shape, generator=random)
        other.trained_.net.head.prototype_coordinates.copy_(coordinates.gather(0, rows))
        found.append(auc(other, *test))
    assert np.mean(found) - 0.5 < (auc(mixed, *test) - 0.5) / 4


def test_with_one_prototype_a_class_the_gain_on_subtypes_is_gone(mixed):
    training, test = people(200)[:2], people(1000, seed=1)[:2]
    single = classifier(subtypes=1).fit(*training)
    linear = auc(gs.SurfaceClassifier("xsit-local", surface=SPHERE).fit(*training), *test)
    assert single.predict_subtype(test[0]).shape == (1000, 1)
    assert auc(mixed, *test) > linear + 0.02
    assert auc(single, *test) - linear < (auc(mixed, *test) - linear) / 2


def test_one_pattern_gives_one_subtype():
    fits = [classifier().fit(*people(100, patterns=1, seed=seed)[:2]) for seed in range(10)]
    assert sum(len(each.subtypes_) == 1 for each in fits) >= 9
    assert not fits[0].prediction_table(people(4)[0]).columns.str.startswith("subtype").any()


def test_labels_that_mean_nothing_give_chance_and_no_confidence():
    maps, ill, _ = people(1100, effect=0)
    clf = classifier().fit(maps[:100], ill[:100])
    assert auc(clf, maps[100:], ill[100:]) == pytest.approx(0.5, abs=0.05)
    assert np.abs(clf.predict_proba(maps[100:]) - 0.5).mean() < 0.1


def test_a_persons_repeat_scans_make_no_subtype():
    maps, ill, _ = people(60, patterns=1)
    person = np.r_[np.arange(60), np.full(12, 1), np.full(12, 3)]
    scans = maps[person] + 0.01 * np.random.default_rng(0).normal(size=maps[person].shape)
    clf = classifier().fit(scans, ill[person], groups=person)
    assert list(clf.subtypes_["people"]) == [30]
    np.testing.assert_allclose(clf.subtype_maps_[0, :, 0], maps[1::2].mean(axis=0) - maps[::2].mean(axis=0), atol=0.01)


def test_a_patch_is_judged_by_its_own_neighbourhood():
    maps, ill, _ = people(100, patterns=1)
    clf, changed = classifier().fit(maps, ill), maps[[1, 1]]
    changed[1, SPHERE.vertices[:, 2] > 0.9] -= 0.2
    (before, after), far = clf.explain(changed).maps, SPHERE.vertices[:, 2] < -0.5
    np.testing.assert_allclose(before[far], after[far], atol=1e-7)
    assert after.sum() > before.sum()


def test_keep_limits_the_patches_and_covariates_can_be_left_out():
    maps, ill, _ = people(200)
    clf = classifier(keep=0.25, covariates=False).fit(maps, ill)
    used = clf.prototypes_.query("weight > 0")["patch"].nunique()
    assert 0 < used <= clf.trained_.net.head.layout.n_local / 4
    assert clf.covariate_evidence(maps[:2]).shape == (2, 0)
    assert auc(clf, *people(300, seed=1)[:2]) > 0.8


def test_the_map_of_a_number_follows_the_effect_without_gaps():
    maps, age = people(150, effect=0)[0], np.random.default_rng(1).uniform(20, 80, 150)
    effect = 0.3 + PATTERNS.sum(axis=0)
    model = gs.SurfaceRegressor("xsit-mix", surface=SPHERE).fit(maps - 0.006 * np.outer(age, effect), age)
    sizes = np.abs(model.explain(maps - 0.006 * np.outer(age, effect)).maps).mean(axis=0)
    assert sizes.min() > 0
    assert np.corrcoef(sizes, effect)[0, 1] > 0.6


def test_sample_weights_decide_between_two_opposed_halves():
    (maps, ill, _), test = people(160, patterns=1), people(200, patterns=1, seed=1)[:2]
    first = np.arange(160) < 80
    labels = np.where(first, ill, 1 - ill)
    trusting, doubting = (classifier().fit(maps, labels, sample_weight=0.02 + each) for each in (first, ~first))
    assert auc(trusting, *test) > 0.8 > 0.2 > auc(doubting, *test)


def test_a_cohort_solved_in_parts_does_as_well(mixed, monkeypatch):
    monkeypatch.setattr(additive, "MOST_SCANS", 200)
    parts, test = classifier().fit(*people(600, seed=2)[:2]), people(1000, seed=1)[:2]
    assert list(parts.subtypes_["people"] > 70) == [True] * 3
    assert auc(parts, *test) > auc(mixed, *test)


def test_as_many_controls_as_vertices_do_not_explain_the_subtypes_away():
    random, ill = np.random.default_rng(0), np.arange(1000) % 2
    lost = ill[:, None] * random.dirichlet([0.1] * 3, 1000) @ PATTERNS
    assert len(classifier().fit(random.normal(size=lost.shape) - 0.6 * lost, ill).subtypes_) == 3


def test_six_people_are_enough():
    maps, ill, _ = people(106, patterns=1, effect=1.5)
    clf = classifier().fit(maps[:6], ill[:6])
    linear = gs.SurfaceClassifier("xsit-local", surface=SPHERE).fit(maps[:6], ill[:6])
    assert auc(clf, maps[6:], ill[6:]) > auc(linear, maps[6:], ill[6:]) - 0.03 > 0.7
    assert np.isnan(clf.subtype_maps_).all()


def test_subtypes_need_a_control_class_and_a_head_that_finds_them():
    maps, ill, _ = people(20)
    with pytest.raises(gs.InputError, match="--control"):
        classifier().fit(maps, np.array(["a", "b"])[ill]).predict_subtype(maps)
    linear = gs.SurfaceClassifier("xsit-local", surface=SPHERE).fit(maps, ill)
    with pytest.raises(gs.InputError, match="xsit-mix"):
        linear.predict_subtype(maps)
    assert not hasattr(linear, "subtype_maps_")

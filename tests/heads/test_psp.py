"""The two PSP heads that are trained by gradient descent."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cosine
from sklearn.linear_model import LogisticRegression

import geosurf as gs
from geosurf.heads.calibration import calibrating_factor
from geosurf.heads.psp import PSPHead, sparse_weights

SURFACE = gs.Icosphere(2)


@pytest.fixture(scope="module")
def cohort():
    return gs.simulate({"CN": 24, "AD": 24, "FTD": 24}, order=3, effect=3).cohort


@pytest.fixture(scope="module", params=["psp", "psp-contrastive"])
def fitted(request, cohort):
    classes = ["CN", "AD"] if request.param == "psp" else None
    clf = gs.SurfaceClassifier("xsit", head=request.param, width=16, depth=1, max_epochs=7, classes=classes)
    return clf.set_params(options={"people": 1}).fit(cohort, "diagnosis")


def test_the_probability_is_equation_2():
    torch.manual_seed(0)
    head = PSPHead(gs.TokenLayout(SURFACE, SURFACE.patches(0), 16), 2).eval().requires_grad_(False)
    head.weight_logits.normal_(std=0.1)
    x, prototypes = torch.randn(20, 16), head.prototype_vectors.numpy()
    w = np.exp(10 * head.weight_logits.numpy())
    w[w / w.sum() < 1 / 20] = 0
    assert 0 < np.count_nonzero(w) < 20
    expected = sum(w[i] / w.sum() * (1 - cosine(x[i].relu(), prototypes[i].clip(0))) for i in range(20))
    np.testing.assert_allclose(head(gs.Tokens(x[None]))[0], [1 - expected, expected], atol=1e-6)


@pytest.mark.parametrize("count", [7, 160, 597, 640])
def test_equal_weights_all_survive_the_cut(count):
    on_surface = torch.arange(count + 3) < count
    weights = sparse_weights(torch.zeros(count + 3), on_surface, straight_through=False)
    torch.testing.assert_close(weights, on_surface / count)


def test_the_straight_through_gradient_changes_no_weight():
    logits, on_surface = torch.linspace(-0.1, 0.1, 9).requires_grad_(), torch.ones(9, dtype=bool)
    plain, passing = (sparse_weights(logits, on_surface, straight_through=each) for each in (False, True))
    torch.testing.assert_close(plain, passing)
    assert plain[0] == 0
    assert torch.autograd.grad(plain[0], logits)[0][0] == 0 < torch.autograd.grad(passing[0], logits)[0][0]


def test_evidence_sums_to_the_output(fitted, cohort):
    explained = fitted.explain(cohort, target="AD")
    if fitted.head == "psp":
        probability = fitted.predict_proba(cohort)[:, list(fitted.classes_).index("AD")]
        np.testing.assert_allclose(explained.maps.sum(axis=1), probability, atol=1e-5)
    else:
        logits = fitted.trained_.net(torch.tensor(cohort.read()))[:, 1].detach().numpy()
        assert np.ptp(logits - explained.maps.sum(axis=1)) < 1e-4 < np.ptp(logits)


def test_each_prototype_is_the_training_patch_that_its_provenance_names(fitted, cohort):
    net, sources = fitted.trained_.net, fitted.prototypes_
    rows = np.array([list(cohort.ids).index(person) for person in sources["participant_id"]])
    tokens = net.encode(torch.tensor(cohort.read())).local
    torch.testing.assert_close(
        net.head.prototype_vectors.flatten(0, -2), tokens[rows, sources["patch"]], atol=1e-5, rtol=0
    )
    assert set(fitted.split_["part"][rows]) == {"train"}
    assert list(cohort.table["diagnosis"][rows]) == list(sources["label"])
    patches = net.backbone.layout.vertices[sources["patch"]]
    np.testing.assert_array_equal(fitted.prototype_maps_, cohort.read()[rows[:, None], patches])


def test_projection_happens_every_five_epochs_and_at_the_end(cohort, monkeypatch):
    calls = []
    project, after_epoch = PSPHead.before_scoring, PSPHead.after_epoch
    monkeypatch.setattr(PSPHead, "before_scoring", lambda *given: (calls.append("project"), project(*given)))
    monkeypatch.setattr(PSPHead, "after_epoch", lambda *given: (calls.append(given[2]), after_epoch(*given)))
    clf = gs.SurfaceClassifier("xsit", width=8, depth=1, max_epochs=11, validation_fraction=0, classes=["CN", "AD"])
    clf.fit(cohort, "diagnosis")
    assert calls == ["project", 1, 2, 3, 4, 5, "project", 6, 7, 8, 9, 10, "project", 11, "project"]


def test_validation_does_not_project_a_second_time(cohort, monkeypatch):
    calls, project = [], PSPHead.before_scoring
    monkeypatch.setattr(PSPHead, "before_scoring", lambda *given: (calls.append(1), project(*given)))
    gs.SurfaceClassifier("xsit", width=8, depth=1, max_epochs=10, classes=["CN", "AD"]).fit(cohort, "diagnosis")
    assert len(calls) == len(["start", 5, 10, "end"])


def test_calibration_agrees_with_logistic_regression():
    random = np.random.default_rng(0)
    labels = np.arange(4000) % 2
    score = 7 * (random.normal(size=4000) + labels - 0.5)
    slope = LogisticRegression(C=1e9, fit_intercept=False).fit(score[:, None], labels).coef_.item()
    factor = calibrating_factor(torch.tensor(np.stack([0 * score, score], axis=1)), torch.tensor(labels))
    assert float(factor) == pytest.approx(slope, rel=0.03)


def test_few_people_who_are_all_right_do_not_give_certainty():
    logits, labels = torch.tensor([[1.0, -1], [-1, 1]]).repeat(4, 1), torch.tensor([0, 1]).repeat(4)
    confidence = (calibrating_factor(logits, labels) * logits).softmax(dim=1).max()
    assert float(confidence) == pytest.approx(5 / 6, abs=0.01)

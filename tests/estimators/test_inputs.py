"""What a fit takes beside maps and targets, and what a stored model keeps of it."""

import json

import numpy as np
import pytest
import torch
from sklearn.base import clone
from sklearn.metrics import roc_auc_score

import geosurf as gs
from geosurf.training import module

SMALL = {"backbone": "local", "width": 8, "max_epochs": 6, "precision": "fp32"}


@pytest.fixture(scope="module")
def cohort():
    """A marker says more of the diagnosis than the maps do."""
    people = gs.simulate({"CN": 60, "AD": 60}, order=2, effect=0.3).cohort
    noise = np.random.default_rng(0).normal(size=120)
    return people.assign(marker=50 + 10 * (2.5 * (people.column("diagnosis") == "AD") + noise))


@pytest.mark.parametrize("settings", [{}, SMALL, SMALL | {"head": "psp"}, {"model": "linear-vertices"}])
def test_covariates_are_used_and_their_evidence_is_what_they_change(cohort, settings, tmp_path):
    clf = gs.SurfaceClassifier(covariates=["marker", "sex"], progress=False, **settings).fit(cohort[::2], "diagnosis")
    clf.save(tmp_path / "run")
    clf, new = gs.load(tmp_path / "run" / "model"), cohort[1::2]
    ill, average = new.column("diagnosis") == "AD", new.assign(marker=np.nan, sex=None)
    assert roc_auc_score(ill, clf.outputs(new)[:, 1]) > max(0.9, roc_auc_score(ill, clf.outputs(average)[:, 1]) + 0.1)
    shares = clf.covariate_evidence(new)[["marker", "sex"]].sum(axis=1)
    np.testing.assert_allclose(clf.explain(new).output - clf.explain(average).output, shares, atol=1e-3)


def test_a_covariate_that_is_the_target_or_an_id_is_refused(cohort):
    with pytest.raises(gs.InputError, match="age is the target"):
        gs.SurfaceRegressor(covariates=["age"]).fit(cohort, "age")
    with pytest.raises(gs.InputError, match="no category"):
        gs.SurfaceRegressor(covariates=[cohort.id_column]).fit(cohort, "age")


def test_the_predictor_is_the_whole_prediction(cohort):
    model = gs.SurfaceRegressor(adjust=["sex"], covariates=["marker"], progress=False).fit(cohort[:90], "age")
    new, trained = cohort[90:], model.trained_
    with torch.no_grad():
        found = trained.predictor(torch.tensor(new.read()), trained.covariate_terms(new))
    np.testing.assert_allclose(found[:, 0], model.predict(new), atol=1e-3)
    with pytest.raises(gs.InputError, match="covariate_terms"):
        trained.predictor(torch.tensor(new.read()))


@pytest.mark.parametrize("settings", [{}, SMALL | {"max_epochs": 15}, {"model": "linear-vertices"}])
def test_sample_weights_decide_between_two_halves_that_disagree(cohort, settings):
    level = cohort.read().mean(axis=(1, 2))
    level, first = (level - level.mean()) / level.std(), np.arange(120) % 2 == 0
    for favoured, sign in ((first, 1), (~first, -1)):
        model = gs.SurfaceRegressor(validation_fraction=0, progress=False, **settings)
        model.fit(cohort, np.where(first, level, -level), sample_weight=np.where(favoured, 20, 1))
        assert sign * np.corrcoef(model.predict(cohort), level)[0, 1] > 0.6


def test_a_weight_of_zero_leaves_a_scan_out(cohort):
    weighted = gs.SurfaceClassifier(progress=False).fit(cohort, "diagnosis", sample_weight=np.arange(120) % 2)
    left = gs.SurfaceClassifier(progress=False).fit(cohort[1::2], "diagnosis")
    np.testing.assert_allclose(weighted.predict_proba(cohort), left.predict_proba(cohort), atol=1e-4)


def test_a_stored_model_is_refitted_as_it_was_after_the_defaults_change(cohort, tmp_path, monkeypatch):
    first = gs.SurfaceClassifier(progress=False).fit(cohort, "diagnosis")
    first.save(tmp_path / "run")
    assert json.loads((tmp_path / "run/model/model.json").read_text())["settings"]["model"] in gs.list_models()
    monkeypatch.setattr("geosurf.models.choice.DEFAULT_MODEL", "gcn")
    again = clone(gs.load(tmp_path / "run")).fit(cohort, "diagnosis")
    np.testing.assert_allclose(again.predict_proba(cohort), first.predict_proba(cohort), atol=1e-5)


def test_a_baseline_is_saved_and_checks_its_maps(cohort, tmp_path):
    cohort, smoother = cohort[:], cohort[:]
    for each, fwhm in ((cohort, 10.0), (smoother, 25.0)):
        each.provenance = {**each.provenance, "features": {"thickness": {"fwhm": fwhm}}}
    baseline = gs.LinearClassifier("regions", progress=False).fit(cohort, "diagnosis")
    baseline.save(tmp_path / "run")
    np.testing.assert_array_equal(gs.load(tmp_path / "run").coefficient_map(), baseline.coefficient_map())
    with pytest.raises(gs.InputError, match="smooth"):
        baseline.predict(smoother)


def test_a_checkpoint_of_other_labels_is_not_taken_up(cohort, tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_SECONDS_BETWEEN_CHECKPOINTS", -1e9)
    model, flipped = gs.SurfaceClassifier(progress=False, **SMALL), cohort.column("diagnosis") == "CN"
    expected = clone(model).fit(cohort, flipped).predict_proba(cohort)
    model.fit(cohort, ~flipped, checkpoint=tmp_path / "state")
    with pytest.warns(UserWarning, match="other data or settings"):
        model.fit(cohort, flipped, checkpoint=tmp_path / "state")
    np.testing.assert_allclose(model.predict_proba(cohort), expected, atol=1e-6)


def test_scikit_learns_spellings_of_parameters(cohort, tmp_path):
    model = gs.SurfaceClassifier(options={"covariates": False}, random_state=np.random.RandomState(1), progress=False)
    model.set_params(options__keep=0.2).fit(cohort, "diagnosis").save(tmp_path / "run")
    options = gs.load(tmp_path / "run").trained_.net.architecture.options
    assert (options["keep"], options["covariates"]) == (0.2, False)


def test_a_head_with_solve_is_not_descended(cohort):
    @gs.register_head("nearest-mean", listed=False)
    class NearestMean(gs.Head):
        def __init__(self, layout, num_outputs):
            super().__init__(layout, num_outputs)
            self.means = torch.nn.Parameter(torch.zeros(num_outputs, layout.n_local * layout.width))

        def forward(self, tokens):
            return -torch.cdist(tokens.local.flatten(1), self.means)

        def solve(self, training):
            for label, mean in enumerate(self.means):
                mean.copy_(torch.cat([each.local for each, _, _ in training.of_class(label)]).mean(dim=0).flatten())

    clf = gs.SurfaceClassifier(head="nearest-mean", progress=False).fit(cohort, "diagnosis")
    assert len(clf.history_) == 1 and clf.score(cohort, "diagnosis") > 0.6

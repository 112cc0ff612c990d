"""A network that is trained outside ``fit``, and ``fit`` with other people's parts."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch import Callback
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from torch.utils.data import DataLoader, Subset

import geosurf as gs
from geosurf.models import presets, registration

QUICK = {"model": "gcn", "options": {"channels": [4]}, "progress": False}


@pytest.fixture(scope="module")
def cohort():
    cohort = gs.simulate({"AD": 30, "CN": 30}, order=2, effect=2).cohort
    return cohort[np.random.default_rng(0).permutation(60)]


@pytest.fixture(scope="module")
def data(cohort):
    return gs.CohortDataset(cohort[:40], "diagnosis")


def trained(data, name, **options):
    torch.manual_seed(0)
    net = data.create_model(name, **options)
    gs.prepare_network(net, data)
    optimiser = torch.optim.AdamW(net.parameters(), 1e-2)
    for batch in DataLoader(data, 8, shuffle=True):
        net.head.loss(net(batch.maps), batch.targets, data.output_weights).backward()
        optimiser.step()
        optimiser.zero_grad()
    return net


def test_a_dataset_skips_missing_targets_and_others_take_its_scale(cohort):
    age = cohort.table["age"].to_numpy(float, copy=True)
    age[1] = np.nan
    cohort = cohort.assign(age=age)
    data = gs.CohortDataset(cohort[:40], "age")
    batch = next(iter(DataLoader(data, 3)))
    assert len(data) == 39 and batch.rows.tolist() == [0, 2, 3]
    np.testing.assert_array_equal(batch.maps, cohort.read([0, 2, 3]))
    wanted = (age[40:] - np.nanmean(age[:40])) / np.nanstd(age[:40])
    np.testing.assert_allclose([scan.targets[0] for scan in data.like(cohort[40:])], wanted, atol=1e-5)


def test_preparing_and_solving_give_the_model_that_fit_gives(cohort, data):
    net = data.create_model("xsit-local")
    gs.prepare_network(net, data)
    gs.solve_head(net, data)
    assert net.training
    controls, inside = cohort[:40].table["diagnosis"].to_numpy() == "CN", cohort.surface.mask
    np.testing.assert_allclose(net.normalisation.mean[inside], cohort[:40].read()[controls].mean(0)[inside], atol=1e-5)
    ours, fitted = gs.from_network(net, data), gs.SurfaceClassifier("xsit-local").fit(cohort[:40], "diagnosis")
    np.testing.assert_allclose(ours.predict_proba(cohort), fitted.predict_proba(cohort), atol=1e-5)
    pd.testing.assert_frame_equal(ours.prototypes_, fitted.prototypes_)


@pytest.mark.parametrize("name", ["xsit", "sit-net"])
def test_a_network_is_saved_explained_and_reported_on_as_it_is(cohort, data, name, tmp_path):
    net = trained(data, name, width=8, depth=1)
    with pytest.warns(UserWarning, match="not patches of these training scans"):
        assert gs.from_network(net, data).prototypes_ is None
    gs.solve_head(net, data)
    gs.from_network(net, data, complete=True).save(tmp_path / "run")
    clf, wanted = gs.load(tmp_path / "run"), net.eval()(torch.tensor(cohort.read())).detach()
    np.testing.assert_allclose(clf.predict_proba(cohort), wanted.flip(1), atol=1e-5)
    assert set(clf.prototypes_[cohort.id_column]) <= set(cohort.ids[:40])
    assert clf.explain(cohort[40:]).maps.shape == (20, 324)
    if name == "xsit":
        gs.report.person_report(clf, cohort[41]).save(tmp_path / "person.html")
        assert "trained outside geosurf" in gs.evaluate(clf, cohort[40:]).methods


def test_who_counts_as_seen(cohort, data):
    net, held, some = trained(data, "gcn", channels=[4]), data.like(cohort[40:50]), cohort[[0, 45, 55]]
    assert gs.from_network(net, data, held, complete=True).run_.familiarity(some).tolist() == ["yes", "yes", "no"]
    assert gs.from_network(net, data).run_.familiarity(some).tolist() == ["yes", "unknown", "unknown"]
    alone = gs.from_network(net, features=cohort.features, target="diagnosis", classes=["CN", "AD"])
    assert set(alone.run_.familiarity(some)) == {"unknown"}
    np.testing.assert_array_equal(alone.predict_proba(cohort), gs.from_network(net, data).predict_proba(cohort))


def test_numbers_come_back_in_their_units_and_survival_has_curves(cohort):
    ages = gs.CohortDataset(cohort, "age")
    net = trained(ages, "gcn", channels=[4]).eval()
    wanted = cohort.table["age"].mean() + cohort.table["age"].std(ddof=0) * net(torch.tensor(cohort.read())).detach()
    np.testing.assert_allclose(gs.from_network(net, ages).predict(cohort), wanted[:, 0], rtol=1e-5)
    followed = cohort.assign(time=np.arange(1.0, 61), event=np.arange(60) % 3 > 0)
    times = gs.CohortDataset(followed, ["time", "event"], task="survival")
    table = gs.from_network(trained(times, "gcn", channels=[4]), times).prediction_table(followed)
    assert table.filter(like="event_free").stack().between(0, 1, inclusive="neither").all()


def test_mistakes_are_named(cohort, data):
    net = data.create_model("gcn", channels=[4])
    with pytest.warns(UserWarning, match="normalisation was never learned"):
        assert gs.from_network(net, data).predict(cohort).shape == (60,)
    for attempt, message in [
        (lambda: gs.from_network(torch.nn.Linear(1, 1), data), "register_backbone"),
        (lambda: gs.prepare_network(net, Subset(data, [0])), r"cohort\[rows\]"),
        (lambda: gs.prepare_network(net, gs.CohortDataset(cohort, "age")), "2 outputs for binary"),
        (lambda: gs.from_network(net, classes=["a", "b", "c"]), "3 outputs"),
        (lambda: gs.from_network(net, complete=True), "give those too"),
        (lambda: gs.CohortDataset(cohort.read(), "age"), "from_array"),
        (lambda: gs.register_model("sit", backbone="gcn"), "none of geosurf's own"),
        (lambda: gs.register_model("mine", backbone="gcn", widht=3), "has an option 'widht'"),
        (lambda: gs.register_model("mine", backbone="gcn", recipe={"epochs": 3}), "no field epochs"),
    ]:
        with pytest.raises(gs.InputError, match=message):
            attempt()


def test_callbacks_and_a_logger_see_each_epoch_and_can_stop_it(cohort, tmp_path):
    best = ModelCheckpoint(tmp_path, monitor="validation_loss")
    callbacks, logger = [EarlyStopping("loss", min_delta=10, patience=2), best], CSVLogger(tmp_path)
    clf = gs.SurfaceClassifier(**QUICK, max_epochs=9, validation_fraction=0.2)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", module="lightning")
        warnings.filterwarnings("ignore", "Checkpoint directory")
        history = clf.fit(cohort, "diagnosis", callbacks=callbacks, logger=logger).history_
    logged = pd.read_csv(f"{logger.log_dir}/metrics.csv")
    assert len(history) == 3 and best.best_model_score == pytest.approx(history["validation_loss"].min())
    np.testing.assert_allclose(logged[["loss", "validation_loss"]], history[["loss", "validation_loss"]], rtol=1e-5)


def test_warnings_get_through_a_fit_and_unused_callbacks_are_named(cohort):
    class Warns(Callback):
        def on_train_start(self, trainer, module):
            warnings.warn("from a callback", stacklevel=2)

    with pytest.warns(UserWarning, match="from a callback"):
        gs.SurfaceClassifier(**QUICK, max_epochs=1).fit(cohort, "diagnosis", callbacks=Warns())
    with pytest.warns(UserWarning, match="callbacks has no effect"):
        gs.SurfaceClassifier().fit(cohort, "diagnosis", callbacks=[Warns()])


def test_a_registered_model_trains_as_stated_and_outlives_its_name(cohort, tmp_path):
    gs.register_model("mine", backbone="gcn", channels=[3, 5], pool="mean", recipe={"max_epochs": 2})
    try:
        assert "mine" in gs.list_models() and presets.recipe_for("gcn", "linear").max_epochs != 2
        clf = gs.SurfaceClassifier("mine").fit(cohort, "diagnosis")
        assert gs.SurfaceClassifier("mine", options={"pool": "flatten"}).settings()["options"]["pool"] == "flatten"
    finally:
        del presets.PRESETS["mine"], registration._RECIPES["mine"]
    assert (len(clf.history_), clf.trained_.net.backbone.layout.width, clf.trained_.net.head.pool) == (2, 5, "mean")
    clf.save(tmp_path / "run")
    again = clone(gs.load(tmp_path / "run")).fit(cohort, "diagnosis")
    np.testing.assert_array_equal(again.predict_proba(cohort), clf.predict_proba(cohort))


class OwnInit(gs.SurfaceClassifier):
    def __init__(self, keep=0.3, transform=np.abs, **others):
        super().__init__("xsit-local", **others)
        self.keep, self.transform = keep, transform

    def fit(self, X, y):
        self.options = {"keep": self.keep}
        return super().fit(X, y)


@dataclass(eq=False, repr=False, kw_only=True)
class OwnField(gs.SurfaceClassifier):
    model: str = "xsit-local"
    note: object = np.abs


@pytest.mark.parametrize(("estimator", "key"), [(OwnInit(control="AD"), "keep"), (OwnField(), "options__keep")])
def test_a_subclass_is_searched_and_saved(cohort, estimator, key, tmp_path):
    search = GridSearchCV(estimator, {key: [0.05, 0.5]}, cv=gs.PersonSplit(2), error_score="raise")
    best = search.fit(cohort, cohort.table["diagnosis"]).best_estimator_
    assert type(best) is type(estimator) and best.control == estimator.control
    assert best.trained_.net.head.keep == search.best_params_[key]
    best.save(tmp_path / "run")
    np.testing.assert_array_equal(gs.load(tmp_path / "run").predict_proba(cohort), best.predict_proba(cohort))

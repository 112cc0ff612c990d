"""Subtypes in predictions, reports and the explanation space."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import geosurf as gs
from geosurf.analysis import ExplanationSpace, Records
from geosurf.estimators.crossfit import CrossFit
from geosurf.estimators.predicting import write_predictions
from geosurf.models.subtypes import SubtypeMeans
from geosurf.report import subtypes


@pytest.fixture(scope="module")
def cohort():
    people = gs.simulate({"CN": 50, "AD": 30, "FTD": 30}, order=2, effect=3, features=("thickness",)).cohort
    return people.assign(state=np.where(people.table["diagnosis"] == "CN", "CN", "ill"))


@pytest.fixture(scope="module")
def clf(cohort):
    return gs.SurfaceClassifier(options={"subtypes": 2}, progress=False).fit(cohort, "state")


def test_the_table_of_predictions_has_the_subtypes(clf, cohort, tmp_path):
    write_predictions(clf.run_, cohort, tmp_path / "p.csv", formats=None, device="cpu", overwrite=False)
    table, ill = pd.read_csv(tmp_path / "p.csv"), cohort.table["state"] == "ill"
    np.testing.assert_allclose(table[["subtype_ill_1", "subtype_ill_2"]], clf.predict_subtype(cohort), atol=1e-5)
    assert adjusted_rand_score(cohort.table["diagnosis"][ill], table["subtype"][ill]) > 0.7


def test_a_persons_report_names_their_kind_and_its_places(clf, cohort):
    frontal = np.flatnonzero(cohort.table["diagnosis"] == "FTD")
    row = frontal[clf.predict_proba(cohort[frontal])[:, 1].argmax()]
    number = clf.predict_subtype(cohort[[row]]).argmax() + 1
    report = gs.report.person_report(clf, cohort, cohort.ids[row])
    sentence = report.sections["Kind of patient"][0].text
    assert f"most like ill, subtype {number} " in sentence
    assert "frontal" in sentence
    assert any(sentence in getattr(block, "lines", ()) for block in report.sections["Prediction"])


def with_subtypes(clf, regions, classes=("CN", "ill"), numbers=(1, 1)):
    """The model, with subtypes that are thinner by these SD in these regions."""
    model, count = clf.trained_, len(numbers)
    atlas = model.net.surface.atlas
    scores = np.array([[own.get(name, 0) for name in (*atlas.names, "")] for own in regions])[:, atlas.labels]
    maps = -scores[..., None] * model.net.normalisation.scale.numpy()
    return replace(model, subtypes=SubtypeMeans(classes, np.array(numbers), np.full(count, 9), np.ones(count), maps))


def test_a_subtype_on_both_sides_is_not_described_as_on_one(clf, cohort):
    right = {"rh_insula": 2.2, "rh_precuneus": 2.1, "rh_fusiform": 2.0}
    left = {"lh_insula": 1.9, "lh_precuneus": 1.8, "lh_fusiform": 1.7}
    model = with_subtypes(clf, [right | left, right | {"lh_insula": 0.5, "lh_precuneus": -2.0}])
    both, one = subtypes.cohort_sections(model, cohort)["Subtypes"][0].rows["Differs most from the controls in"]
    assert both == "left and right insula, left and right precuneus, left and right fusiform gyrus"
    assert one == "right insula, right precuneus, right fusiform gyrus"


def test_a_persons_kind_is_one_of_the_predicted_class(clf, cohort):
    model = with_subtypes(clf, [{"lh_insula": 1}] * 3, ("CN", "AD", "FTD"), (1, 2, 2))
    model.subtype_shares = lambda scan: np.array([[0.4, 0.25, 0.35]])
    (fact,), _ = subtypes.person_sections(model, cohort[0], np.array([0.0, 0.4, 0.6]))
    assert "kinds of FTD patient that the model found, this scan is most like FTD, subtype 2 (35%)" in fact


def test_a_controls_report_claims_no_kind(clf, cohort):
    report = gs.report.person_report(clf, cohort, cohort.ids[clf.predict_proba(cohort)[:, 0].argmax()])
    assert report.sections["Kind of patient"][0].text.startswith("This scan is more like the controls'")
    assert "subtype" not in str(report.sections["Prediction"])


def test_the_cohorts_report_shows_the_kinds(clf, cohort):
    table, figure = gs.report.cohort_report(clf, cohort).sections["Subtypes"]
    assert list(table.rows["Subtype"]) == ["ill, subtype 1", "ill, subtype 2"]
    assert table.rows["Training people"].sum() == 60
    assert any("subtype 2" in text.get_text() for text in figure.figure.findobj(lambda each: hasattr(each, "get_text")))


def test_subtypes_are_features_of_the_explanation_space_whichever_fold_found_them(clf, cohort):
    crossfit = CrossFit(clf, 4).fit(cohort)
    space = ExplanationSpace(n_clusters=3, bootstrap=0).fit(Records.from_cohort(cohort, "state", relevance=crossfit))
    names, ill = ["relevance:subtype_ill_1", "relevance:subtype_ill_2"], cohort.table["state"] == "ill"
    assert set(names) <= set(space.reference_.selected)
    nearest = space.reference_.w_scores[names].to_numpy().argmin(axis=1)
    assert adjusted_rand_score(cohort.table["diagnosis"][ill], nearest[ill]) > 0.6
    assert space.reference_.subtype_table.to_numpy().sum() == 60
    person = space.explain(Records.from_cohort(cohort[-1:], "state", relevance=crossfit))
    assert len(person.findings) and not person.findings.region.str.contains("subtype").any()

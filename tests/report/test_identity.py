"""Reports on other people with the same ids, on the same people with other ids, and with results from older labels."""

import re

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import geosurf as gs
from geosurf.analysis import ExplanationSpace, Records
from geosurf.estimators.training_run import train_run
from geosurf.report.accuracy import accuracy_sections
from geosurf.report.matching import check_current, folds_of
from geosurf.report.page import Table
from geosurf.report.tasks.base import pages_for

SIZES = {"CN": 32, "AD": 20}


@pytest.fixture(scope="module")
def first():
    return gs.simulate(SIZES, order=2, effect=3).cohort


@pytest.fixture(scope="module")
def made(first, tmp_path_factory):
    out = tmp_path_factory.mktemp("identity") / "run"
    model = train_run(gs.SurfaceClassifier(progress=False), first, "diagnosis", out, folds=2).estimator
    crossfit = gs.CrossFit(model, 2).fit(first)
    return model.run_, ExplanationSpace(bootstrap=0).fit(Records.from_cohort(first, relevance=crossfit)), crossfit


def test_a_second_study_with_the_same_ids_gets_its_own_scores(made):
    (run, _, crossfit), second = made, gs.simulate(SIZES, order=2, effect=0, seed=3).cohort
    auc = roc_auc_score(second.table.diagnosis == "AD", run.model.predict(second)[:, 1])
    blocks = accuracy_sections(pages_for(run.model), run, second, crossfit)[1]["Held-out performance"]
    shown = [block.rows.AUC[0] for block in blocks if isinstance(block, Table) and "AUC" in block.rows]
    assert auc < 0.8 and [each[:4] for each in shown] == [f"{auc:.2f}"]


def test_a_training_person_under_another_id_is_neither_new_nor_their_own_nearest_case(made, first):
    (run, space, crossfit), scan = made, first[7].assign(participant_id="visitor")
    assert "trained on this person" in gs.report.person_report(run, scan).html
    page = gs.report.person_report(run, scan, analysis=space, crossfit=crossfit).html
    assert "never saw them" in page and space.reference_.people.pseudonym[7] not in page
    assert re.search(rf"{round(100 * crossfit.probabilities_.iloc[7].max())}%|99%", page)


def test_an_analysis_from_before_a_label_was_fixed_is_refused(made, first):
    (old, space, crossfit), labels = made, first.table.diagnosis.copy()
    labels[labels.eq("CN").idxmax()] = "AD"
    fixed, newcomer = first.assign(diagnosis=labels), gs.simulate({"AD": 1}, order=2, seed=4).cohort
    run = gs.SurfaceClassifier(progress=False).fit(fixed, "diagnosis").run_
    check_current(old, first, space, crossfit)
    morphology = ExplanationSpace(bootstrap=0).fit(first)
    for stale in ((fixed, space, crossfit), (newcomer, space, crossfit), (fixed, morphology, None)):
        with pytest.raises(gs.InputError, match=r"out of date.*differs in 1 of its scans.*was CN there and is AD now"):
            check_current(run, *stale)


def test_fold_models_of_other_people_do_not_speak_for_a_run(made):
    (run, space, crossfit), second = made, gs.simulate(SIZES, order=2, seed=3).cohort
    second = second.assign(diagnosis=np.random.default_rng(0).permutation(second.table.diagnosis))
    other = gs.SurfaceClassifier(progress=False).fit(second, "diagnosis").run_
    check_current(other, second, space, crossfit)
    assert (folds_of(run, crossfit), folds_of(other, crossfit)) == (crossfit, None)

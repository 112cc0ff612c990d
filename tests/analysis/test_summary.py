"""The key facts say only what holds for the person."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from geosurf.analysis import ExplanationSpace
from geosurf.analysis.chance import ChanceFindings
from geosurf.analysis.naming import with_earned_names


def has_finding(result):
    return any(re.match("Mild|Moderate|Strong", fact) for fact in result.facts)


def test_about_one_control_in_ten_has_a_finding_among_the_facts_and_patients_keep_theirs(space, newcomers):
    table = newcomers[0]
    passes = pd.Series(space.reference_.chance.share(space.transform(table)) <= 0.1).groupby(table.diagnosis).mean()
    assert 0.05 < passes["CN"] < 0.15
    assert passes["AD"] > 0.65
    results = list(space.explain_all(table[:30]))
    assert {(has_finding(each), each.beyond_chance) for each in results} == {(True, True), (False, False)}
    assert any(each.sentences and not has_finding(each) for each in results)


def test_few_controls_do_not_make_newcomers_look_ill():
    rng, shares, names = np.random.default_rng(0), [], [f"volume:r{n}" for n in range(60)]
    for _ in range(30):
        values = rng.normal(size=(140, 60))
        values[25:40, :5] -= 2
        w = pd.DataFrame((values - values[:25].mean(axis=0)) / values[:25].std(axis=0, ddof=1), columns=names)
        shares.append(ChanceFindings.fit(w[:40], np.arange(40) < 25).share(w[40:]) <= 0.1)
    assert 0.04 < np.mean(shares) < 0.13


def test_a_lesion_that_no_reference_patient_has_is_still_a_fact(space, newcomers):
    healthy = next(row for row in range(30) if not space.explain(newcomers[0][row : row + 1]).beyond_chance)
    person = newcomers[0][healthy : healthy + 1].copy()
    person["volume:rh_pallidum"] *= 0.3
    assert any(re.match("Strong atrophy.* right pallidum", fact) for fact in space.explain(person).facts)


@pytest.fixture
def patient(newcomers):
    return newcomers[0].query("diagnosis == 'AD' and 65 < age < 80")[:1]


def test_the_projection_names_the_recorded_diagnosis_that_it_uses(space, patient):
    known, unknown = space.explain(patient), space.explain(patient.drop(columns="diagnosis"))
    assert known.projection.expected[4] < unknown.projection.expected[4]
    (outlook,) = [fact for fact in known.facts if fact.startswith("MMSE in")]
    assert f"recorded diagnosis of AD, MMSE {patient.mmse.item():g} at the scan" in outlook
    assert "recorded" not in unknown.projection_basis


def test_conversion_is_quoted_only_to_those_who_can_convert(space, patient):
    def said(table):
        return " ".join(space.explain(table).facts)

    assert "a year" in said(patient.assign(cdr=0.5))
    assert "a year" not in said(patient.assign(cdr=2))
    assert "a year" not in said(patient.assign(cdr=1, diagnosis="MCI"))
    assert "CDR is not known" in said(patient.drop(columns=["cdr", "diagnosis"]))


def test_only_clusters_that_hold_up_and_went_further_are_called_converters(space, small):
    assert space.reference_.cluster_names == ["stable", "converter"]
    shaky = with_earned_names(replace(space.reference_, kappa=0.1))
    assert shaky.cluster_names == ["cluster 1", "cluster 2"]
    assert "converter" not in shaky.summary()
    assert shaky.survival.rates.rate.equals(space.reference_.survival.rates.rate)
    visits = space.reference_.visits
    assert (
        with_earned_names(replace(space.reference_, visits=visits.assign(cdr=3 - visits.cdr))).cluster_names[1]
        == "cluster 2"
    )

    children = small.drop(columns=["mmse", "cdr"]).assign(age=small.age / 7).replace({"AD": "ADHD"})
    fitted = ExplanationSpace(bootstrap=0).fit(children)
    assert "converter" not in fitted.reference_.summary() + fitted.explain(children[:1]).summary()

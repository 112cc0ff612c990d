import subprocess
import sys
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest

from geosurf import InputError, StoreError, simulate
from geosurf.analysis import ExplanationSpace, Records
from geosurf.anatomy.hierarchy import leaves


def fit(table, **settings):
    return ExplanationSpace(bootstrap=0, **settings).fit(table)


@pytest.fixture(scope="module")
def explained(space, newcomers):
    return list(space.explain_all(newcomers[0][::2]))


def test_outside_controls_have_standard_w_scores(space, newcomers):
    w = space.transform(newcomers[0].query("diagnosis == 'CN'"))
    assert abs(w.mean().mean()) < 0.1
    assert w.std().mean() == pytest.approx(1, abs=0.07)


def test_conformal_sets_cover_outsiders_in_every_class(explained, newcomers):
    truth = newcomers[0].diagnosis[::2]
    covered = pd.Series([name in each.conformal_set for name, each in zip(truth, explained, strict=True)], truth.index)
    # 0.9, less two standard errors: about 100 people of a class set its threshold, and about 100 test it.
    assert covered.groupby(truth).mean().min() > 0.9 - 2 * np.sqrt(2 * 0.9 * 0.1 / 100)
    assert np.mean([len(each.conformal_set) for each in explained]) < 2.4


def test_the_text_names_planted_regions(explained, newcomers):
    patients = [each for each, name in zip(explained, newcomers[0].diagnosis[::2], strict=True) if name == "AD"]
    named = pd.concat([each.findings.region for each in patients]).value_counts()
    assert set(named.filter(leaves()).nlargest(8).index) <= set(newcomers[1].planted_regions["AD"])
    assert all(1 <= len(each.facts) <= 5 for each in explained)


def test_the_comparison_is_held_out(space, small):
    real = space.reference_.comparison.query("metric == 'v_measure'")
    assert ((real.lower < real.value) & (real.value < real.upper) & (real.lower > 0.05)).all()
    # With many features of noise and few people, a selection that saw the test people would find the labels.
    rng = np.random.default_rng(0)
    noise = pd.DataFrame(rng.normal(size=(len(small), 600))).add_prefix("pet:r")
    shuffled = pd.concat([small.assign(diagnosis=rng.permutation(small.diagnosis)), noise], axis=1)
    assert fit(shuffled).reference_.comparison.query("metric == 'v_measure'").value.max() < 0.08


def test_a_person_is_not_their_own_neighbour_under_any_id_and_a_namesake_is_an_outsider(space, simulated, records):
    who, pseudonym = space.ids_[5], space.reference_.people.pseudonym[5]
    own = space.explain(records, who)
    assert own.in_reference and len(own.neighbours) == 10 and pseudonym not in set(own.neighbours.pseudonym)
    table = pd.concat([simulated.cohort.table, simulated.cohort.regions], axis=1)
    for scan in range(2):
        renamed = space.explain(table.query("participant_id == @who")[scan : scan + 1].assign(participant_id="other"))
        assert renamed.in_reference and pseudonym not in set(renamed.neighbours.pseudonym)
    w = space.reference_.w_scores[space.reference_.selected]
    nearest = space.explain(table.query("participant_id == @who")[:1]).neighbours
    np.testing.assert_allclose(nearest.distance, np.sort(np.linalg.norm(w - w.iloc[5], axis=1))[1:11], atol=1e-6)
    assert set(own.neighbour_visits.pseudonym) == set(own.neighbours.pseudonym)
    others = simulate({"CN": 12}, order=2, seed=9).cohort
    assert set(others.ids) <= set(space.ids_)
    assert not any(person.in_reference for person in space.explain_all(others))


def test_pseudonyms_follow_the_data_and_not_the_ids(small):
    first = fit(small).reference_.people.pseudonym
    assert first.is_unique and not first.is_monotonic_increasing
    assert first.equals(fit(small.assign(participant_id=small.participant_id + "x")).reference_.people.pseudonym)
    small.loc[0, "volume:lh_hippocampus"] += 1
    assert (first == fit(small).reference_.people.pseudonym).mean() < 0.2


def test_change_between_visits_stands_out_from_the_controls(space, records):
    calm = [
        space.explain(records, who).change.notable.any()
        for who in space.ids_[space.reference_.people.diagnosis == "CN"][:40]
    ]
    assert np.mean(calm) < 0.2
    person = records.person(space.ids_[0])
    features = person.features.copy()
    features.loc[features.index[-1], "volume:rh_amygdala"] *= 0.6
    result = space.explain(Records(person.scans, features, person.visits))
    assert result.change.loc[0, ["region", "notable"]].tolist() == ["rh_amygdala", True]
    assert any("Since the first scan, right amygdala" in fact for fact in result.facts)


def test_a_patient_outside_the_reference_is_told_so_first(space, newcomers, explained):
    assert np.mean([bool(each.cautions) for each in explained]) < 0.12
    patient = newcomers[0][:1]
    assert "Age (35) is outside" in space.explain(patient.assign(age=35)).facts[0]
    odd = patient.assign(**{name: patient[name] / 2 for name in patient if name.startswith("thickness:lh")})
    assert "outside the reference cohort's range" in space.explain(odd).facts[0]


def test_a_new_patients_gaps_and_units(space, newcomers):
    patient = newcomers[0][-1:]
    whole = space.explain(patient)
    other_coding = patient.assign(etiv=patient.etiv / 1000, sex=patient.sex.map({"M": "male", "F": "female"}))
    pd.testing.assert_frame_equal(space.explain(other_coding).w_scores, whole.w_scores)
    gap = space.explain(patient.assign(**{"volume:lh_hippocampus": 0}))
    assert "left hippocampus volume" in gap.cautions[-1] and np.isnan(gap.w_scores.volume["lh_hippocampus"])
    np.testing.assert_allclose(gap.probabilities, whole.probabilities, atol=0.1)
    volumes = patient.filter(like="volume:")
    for table, message in [
        (patient.assign(**volumes / 1000), "volume is 0.00.* times the controls'"),
        (patient.drop(columns="age"), "new-sim-.*: age is missing"),
        (patient.drop(columns=[*volumes[1:], *patient.filter(like="thickness:")]), "features are missing"),
        (newcomers[0][:2], "several people"),
    ]:
        with pytest.raises(InputError, match=message):
            space.explain(table)


def test_awkward_references_give_results_with_notes(small):
    small["field_strength"] = 3
    small["relevance:lh_insula"], small["held_out"] = 0.0, True
    small.loc[::9, "thickness:lh_middletemporal"] = np.nan
    small.loc[3, "age"] = np.nan
    small["os.system('x') + `"] = np.arange(len(small)) % 7
    space = fit(small, adjust=["site", "os.system('x') + `"])
    notes = " ".join(space.reference_.notes)
    for phrase in ("same field_strength", "controls: relevance:lh_insula", "are estimated from", "no age: 1"):
        assert phrase in notes
    assert set(space.reference_.omitted) == {"trajectories", "survival"}
    assert space.reference_.comparison.value.notna().all()
    assert space.left_out_.id.tolist() == [small.participant_id[3]]
    person = space.explain(small[-1:].drop(columns="field_strength"))
    assert set(person.omitted) == {"projection", "neighbour_visits", "change"}
    with pytest.raises(InputError, match="site is 'elsewhere'"):
        space.explain(small[:1].assign(site="elsewhere"))


def test_a_failed_segmentation_that_takes_a_cluster_is_pointed_out(small):
    small.loc[small.diagnosis.eq("AD").idxmax(), "volume:lh_hippocampus"] = 1e6
    assert any("A cluster has only 1" in note for note in fit(small).reference_.notes)


def test_references_that_cannot_be_used(small):
    with pytest.raises(InputError, match="There are 8 controls"):
        fit(small.groupby("diagnosis").head(8))
    with pytest.raises(InputError, match=r"the highest is .* Lower --threshold"):
        fit(small, threshold=5)
    with pytest.raises(InputError, match=r"Which of .* are the controls"):
        fit(small.replace({"CN": "A"}))
    with pytest.raises(InputError, match="at least 4 people who are not CN"):
        fit(small.query("diagnosis == 'CN'"))


def test_relevance_enters_only_held_out_and_with_negative_abnormal(small):
    small["relevance:lh_middletemporal"] = -small["thickness:lh_middletemporal"]
    for table in (small, small.assign(held_out=small.index > 0)):
        with pytest.raises(InputError, match="trained on those very people"):
            fit(table)
    w = fit(small, trust_relevance=True).transform(small)
    np.testing.assert_allclose(w["relevance:lh_middletemporal"], w["thickness:lh_middletemporal"])


def test_a_saved_analysis_explains_alike_without_the_fitting_libraries(space, records, tmp_path):
    space.save(tmp_path / "analysis")
    who = space.ids_[-1]
    before, after = (each.explain(records, who) for each in (space, ExplanationSpace.load(tmp_path / "analysis")))
    for field in fields(before):
        ours, theirs = getattr(before, field.name), getattr(after, field.name)
        assert ours.equals(theirs) if isinstance(ours, pd.DataFrame | pd.Series) else ours == theirs

    person = records.person(who)
    pd.concat([person.scans, person.features], axis=1).to_csv(tmp_path / "patient.csv", index=False)
    script = (
        "import sys, geosurf as gs; gs.analysis.ExplanationSpace.load('analysis').explain('patient.csv');"
        "print(*{'torch', 'statsmodels', 'lifelines', 'sklearn'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).strip() == ""
    (tmp_path / "analysis/parts/scorer.points.npy").write_bytes(b"")
    with pytest.raises(StoreError, match="damaged"):
        ExplanationSpace.load(tmp_path / "analysis")

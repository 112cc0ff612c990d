"""What earlier releases stored must open, and give the results that it gave then. Never rewrite an archive."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import geosurf as gs
from geosurf.analysis import ExplanationSpace

from .write_archive import results, statistics

HERE = Path(__file__).parent


@pytest.fixture(scope="module", params=["models_1.tar.xz", "models_2.tar.xz"])
def stored(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(HERE / request.param, folder, filter="data")
    return folder, gs.Cohort.open(folder / "cohort"), dict(np.load(folder / "expected.npz"))


def assert_same(found, expected, name=""):
    np.testing.assert_allclose(found, expected, atol=1e-3 * np.abs(expected).max(), rtol=0, err_msg=name)


def test_a_cohort_opens_whole(stored):
    _, cohort, expected = stored
    np.testing.assert_allclose(cohort.read().mean(axis=1), expected["cohort.means"], rtol=1e-6)
    assert (cohort.simulated, cohort.features, cohort.shape) == (True, ("thickness",), (48, 324, 1))
    assert cohort.table.groupby("diagnosis")[cohort.id_column].nunique().to_dict() == {"AD": 10, "CN": 14}
    assert cohort.regions["volume:lh_hippocampus"].between(1000, 6000).all()
    assert set(cohort.follow_up[cohort.id_column]) == set(cohort.ids)


def test_models_predict_and_explain_as_they_did(stored):
    folder, cohort, expected = stored
    names = [key.removesuffix(".outputs") for key in expected if key.endswith(".outputs")]
    assert len(names) >= 14
    for name in names:
        run = folder / "runs" / name
        assert len(gs.load(run).split_) == len(cohort)
        for key, values in results(gs.load(run / "model"), cohort).items():
            assert np.ptp(values, axis=0).max() > 2e-3 * np.abs(values).max(), f"{name} ignores its input"
            assert_same(values, expected[f"{name}.{key}"], f"{name}: {key}")


def test_a_cross_fit_explains_as_it_did(stored):
    folder, cohort, expected = stored
    folds = gs.CrossFit.load(folder / "crossfit")
    assert_same(folds.relevance_, expected["relevance"])
    assert_same(folds.relevance(cohort), expected["relevance"])


@pytest.mark.parametrize("stored", ["models_2.tar.xz"], indirect=True)
def test_every_task_and_surface_and_the_statistics_give_what_they_did(stored):
    folder, cohort, expected = stored
    kinds = sorted((folder / "kinds").iterdir())
    assert len(kinds) == 8
    for kind in kinds:
        found = gs.load(kind / "run" / "model").outputs(gs.Cohort.open(kind / "cohort"))
        assert_same(found, expected[f"{kind.name}.predicted"], kind.name)
    for name, values in statistics(folder, cohort).items():
        assert_same(values, expected[name], name)


def test_an_analysis_of_format_1_still_gives_its_results(tmp_path):
    """The archive holds 28 simulated people as the first release saved them. Later releases must open it as it is."""
    shutil.unpack_archive(HERE / "analysis_1.tar.xz", tmp_path, filter="data")
    volumes = {"lh_hippocampus": [2900, 2500], "rh_hippocampus": 3000, "lh_amygdala": 1100, "rh_amygdala": 1100}
    scans = pd.DataFrame(volumes).add_prefix("volume:")
    scans = scans.assign(id="p", months=[0, 12], age=[70, 71], sex="F", etiv=1.5e6, field_strength=3, mmse=24)
    person = ExplanationSpace.load(tmp_path).explain(scans)
    assert (person.cluster, person.neighbours.pseudonym[0]) == ("converter", "case-08")
    lowest = person.projection.query("score == 'mmse'").lower.iloc[-1]
    found = [person.w_scores.volume.lh_hippocampus, person.probabilities.AD, lowest, person.change.z[0]]
    assert found == pytest.approx([-4.33873, 0.78605, 16.61563, -5.21097], abs=1e-4)


@pytest.mark.parametrize("name", ["adjusted", "xsit"])
def test_a_stored_run_is_refitted_as_it_was(stored, name):
    folder, cohort, expected = stored
    again = clone(gs.load(folder / "runs" / name)).fit(cohort, "diagnosis")
    np.testing.assert_allclose(again.outputs(cohort[::8]), expected[f"{name}.outputs"], atol=0.01)

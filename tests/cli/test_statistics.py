import json

import numpy as np
import pandas as pd
import pytest

import geosurf as gs


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """A study, and a second one at another site whose maps are thicker."""
    folder = tmp_path_factory.mktemp("statistics")
    gs.simulate({"CN": 50, "AD": 30}, order=3).cohort.save(folder / "first")
    new = gs.simulate({"CN": 30, "AD": 10}, order=3, seed=1).cohort
    table = new.table.assign(site="Tromsø", participant_id="new-" + new.table["participant_id"])
    maps = new.read()
    maps[..., 0] *= 1.25
    options = {"id": new.id_column, "simulated": True, "provenance": new.provenance, "regions": new.regions}
    gs.Cohort(table, maps, new.features, new.surface, **options).save(folder / "second")
    return folder / "first", folder / "second"


def test_glm_writes_the_maps_that_python_gives(cli, folders, tmp_path):
    done = cli(
        "glm", folders[0], "diagnosis + age", "--where", "age > 62", "--permutations", 100, "--out", tmp_path / "g"
    )
    assert done.code == 0 and "AD − CN" in done.out and "--target diagnosis" in done.out
    cohort = gs.Cohort.open(folders[0])
    expected = gs.stats.glm(cohort[cohort.table["age"] > 62], "diagnosis + age", permutations=100)
    for name in ("t", "p_tfce"):
        written = [gs.io.read_map(tmp_path / f"g/maps/{name}_{side}.mgh") for side in ("lh", "rh")]
        np.testing.assert_allclose(np.concatenate(written), getattr(expected, name), rtol=1e-6)
    clusters = pd.read_csv(tmp_path / "g/clusters.csv")
    assert clusters.region.tolist() == expected.clusters.region.tolist() and clusters.effect[0] < 0
    assert (tmp_path / "g/map.png").stat().st_size > 10_000
    assert cli("glm", folders[0], "diagnosis", "--regions", "--out", tmp_path / "r").code == 0
    assert pd.read_csv(tmp_path / "r/regions.csv", index_col=0).loc["volume:lh_hippocampus", "p_fwe"] < 0.05
    failed = cli("glm", folders[0], "dose + age", "--out", tmp_path / "none")
    assert failed.code == 1 and "no column 'dose'" in failed.err and not (tmp_path / "none").exists()


@pytest.mark.parametrize("options", [[], ["--regions"]])
def test_norms_score_a_new_site_once_they_are_adapted(cli, folders, tmp_path, options):
    first, second = folders
    done = cli("norms", first, *options, "--out", tmp_path / "n")
    assert done.code == 0 and "held out" in done.out
    overall = pd.read_csv(tmp_path / "n/calibration.csv", index_col=0).loc["all"]
    assert overall["scans"] == 50 and abs(overall["mean"]) < 0.1 and 0.9 < overall["sd"] < 1.12
    below = pd.read_csv(tmp_path / "n/scans.csv").groupby("control")["below"].mean()
    assert below[False] > 1.5 * below[True] and len(list((tmp_path / "n/people").glob("*.png"))) == 1
    assert gs.Cohort.open(first).ids[0] not in json.dumps(json.loads((tmp_path / "n/norms/norms.json").read_text()))

    refused = cli("norms", second, "--reference", tmp_path / "n", "--out", tmp_path / "d")
    assert refused.code == 1 and "Tromsø" in refused.err and "adapt" in refused.err
    person = gs.Cohort.open(second).ids[3]
    done = cli("norms", second, "--reference", tmp_path / "n", "--adapt", "--person", person, "--out", tmp_path / "d")
    assert done.code == 0 and (tmp_path / f"d/people/person-{person}.png").exists()
    assert abs(pd.read_csv(tmp_path / "d/scans.csv").query("control").mean_z.mean()) < 0.15


def test_an_adapted_run_predicts_the_new_site(cli, folders, tmp_path):
    first, second = folders
    cohort = gs.Cohort.open(second)
    gs.SurfaceClassifier(progress=False).fit(gs.Cohort.open(first), "diagnosis").save(tmp_path / "run")
    assert cli("predict", tmp_path / "run", second, "--out", tmp_path / "p.csv").code == 1
    with pytest.warns(UserWarning, match="Only the 30 scans"):
        assert cli("adapt", tmp_path / "run", second, "--out", tmp_path / "adapted").code == 0
    assert cli("predict", tmp_path / "adapted", second, "--out", tmp_path / "p.csv").code == 0
    assert (pd.read_csv(tmp_path / "p.csv").prediction == cohort.table["diagnosis"]).mean() > 0.8
    assert gs.load(tmp_path / "adapted").run_.saw(cohort).tolist() == (cohort.table["diagnosis"] == "CN").tolist()


def test_one_person_without_an_age_does_not_hold_up_the_others(cli, folders, tmp_path):
    cohort = gs.Cohort.open(folders[0])
    model = gs.SurfaceClassifier("linear-regions", adjust=["age"], progress=False).fit(cohort, "diagnosis")
    model.save(tmp_path / "run")
    cohort[:6].assign(age=[70, 71, np.nan, 73, 74, 75]).save(tmp_path / "new")
    with pytest.warns(UserWarning, match=f"No prediction for {cohort.ids[2]}: age is missing"):
        assert cli("predict", tmp_path / "run", tmp_path / "new", "--out", tmp_path / "p.csv").code == 0
    assert pd.read_csv(tmp_path / "p.csv").iloc[:, 0].tolist() == np.delete(cohort.ids[:6], 2).tolist()

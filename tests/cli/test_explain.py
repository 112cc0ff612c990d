import numpy as np
import pandas as pd
import pytest

import geosurf as gs


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explain")
    study = gs.simulate({"CN": 12, "MCI": 3, "AD": 12}, order=3, features=("thickness",), effect=2, seed=0)
    study.cohort.save(folder / "cohort")
    gs.SurfaceClassifier(classes=["CN", "AD"]).fit(study.cohort[:20], "diagnosis").save(folder / "run")
    for side, values in zip(("lh", "rh"), np.split(study.patterns["AD"], 2), strict=True):
        gs.io.write_map(values, folder / f"{side}.pattern.mgh")
    return folder


def test_explain_writes_the_librarys_maps(cli, made, tmp_path):
    out, cohort, model = tmp_path / "out", gs.Cohort.open(made / "cohort"), gs.load(made / "run")
    result = cli("explain", made / "run", made / "cohort", "--out", out, "--method", "lrp", "--target", "cn")
    assert result.code == 0
    assert "lrp for CN (simulated)" in result.out
    expected = model.explain(cohort, "lrp", "CN")
    np.testing.assert_allclose(gs.io.read_map(out / f"maps/{cohort.ids[-1]}_rh.mgh"), expected.maps[-1, 642:])
    patients = expected.maps[cohort.table["diagnosis"] == "AD", :642].mean(axis=0)
    np.testing.assert_allclose(gs.io.read_map(out / "group/AD_lh.shape.gii"), patients, atol=1e-6)
    table = pd.read_csv(out / "relevance.csv")
    np.testing.assert_allclose(table.filter(like="relevance:"), expected.relevance())
    assert table["held_out"].tolist() == (~model.run_.saw(cohort)).tolist()
    assert (out / "groups.png").read_bytes().startswith(b"\x89PNG")


def test_a_shared_model_cannot_vouch_for_anyone(cli, made, tmp_path):
    result = cli("explain", made / "run/model", made / "cohort", "--out", tmp_path / "out", "--no-each-scan")
    assert "may have trained on 27" in result.out
    assert not (tmp_path / "out/maps").exists()


def test_cross_fitting_covers_everyone(cli, made, tmp_path):
    out = tmp_path / "out"
    assert cli("explain", made / "run", made / "cohort", "--out", out, "--cross-fit", 3, "--format", "mgh").code == 0
    table, stored = pd.read_csv(out / "relevance.csv"), gs.CrossFit.load(out)
    assert table["held_out"].all()
    np.testing.assert_allclose(table.filter(like="relevance:"), stored.relevance(gs.Cohort.open(made / "cohort")))
    np.testing.assert_allclose(pd.read_csv(out / "predictions.csv")["p_AD"], stored.probabilities_["AD"])
    assert not (out / "checkpoints").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["explain", "--method", "gradcam"], "no method named"),
        (["explain", "--target", "MCI"], "no class 'MCI'"),
        (["explain", "--group", "hospital"], "no column 'hospital'"),
        (["explain", "--method", "lrp", "--option", "alpha=two"], "alpha"),
        (["explain", "--cross-fit", "0"], "at least 2 folds"),
        (["faithfulness", "--pattern", "nowhere.mgh"], "does not exist"),
    ],
)
def test_a_mistake_leaves_a_message_and_no_files(cli, made, tmp_path, arguments, message):
    result = cli(*arguments, made / "run", made / "cohort", "--out", tmp_path / "out")
    assert result.code == 1
    assert message in result.err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("command", ["explain", "faithfulness"])
def test_overwrite_never_replaces_an_input(cli, made, command):
    assert cli(command, made / "run/model", made / "cohort", "--out", made / "run", "--overwrite").code == 1
    assert gs.load(made / "run").split_ is not None


def test_faithfulness_is_measured_on_unseen_patients(cli, made, tmp_path):
    options = ["--method", "evidence", "--method", "saliency", "--pattern", made / "{hemi}.pattern.mgh"]
    result = cli("faithfulness", made / "run", made / "cohort", "--out", tmp_path / "out", *options)
    unseen = gs.Cohort.open(made / "cohort")[20:]
    patients = unseen[(unseen.table["diagnosis"] == "AD").to_numpy()]
    assert f"On {len(patients)} simulated scans:" in result.out
    pattern = np.concatenate([gs.io.read_map(made / f"{side}.pattern.mgh") for side in ("lh", "rh")])
    expected = gs.attribution.mass(gs.load(made / "run").explain(patients).maps, pattern)
    assert pd.read_csv(tmp_path / "out/faithfulness.csv", index_col=0).loc["evidence", "mass"] == pytest.approx(
        expected
    )

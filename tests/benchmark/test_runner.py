import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

import geosurf as gs
from geosurf.benchmark import Results, run_suite
from geosurf.training.module import SurfaceTraining

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
SMALL = {"width": 8, "depth": 1, "max_epochs": 2}
SIMULATE = {"sizes": {"CN": 36, "AD": 28}, "order": 2, "effect": 2}
SUITE = {
    "seeds": 2,
    "explain": 2,
    "deletion": 1,
    "tasks": {"AD": {"simulate": SIMULATE, "target": "diagnosis"}},
    "models": {"xsit": SMALL | {"learning_rate": 0.05}},
}
TOML = """seeds = 1
deletion = 0
[tasks.AD]
cohort = "cohort"
target = "diagnosis"
[defaults]
width = 8
depth = 1
max_epochs = 2
"""


def scores_of(results):
    return results.runs.drop(columns=["seconds", "cpu_seconds", "memory_mb"])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    out = tmp_path_factory.mktemp("unbroken")
    run_suite(SUITE, out)
    return out


@pytest.fixture(scope="module")
def unbroken(folder):
    return Results.load(folder)


def test_the_tables_follow_from_the_stored_fits(folder, unbroken):
    summary = unbroken.summary.set_index("model")
    assert list(summary.index) == ["linear-vertices", "linear-regions", "linear-covariates", "t-map", "z-map", "xsit"]
    assert unbroken.failures.empty and not unbroken.pending and summary["simulated"].all()
    fits = sorted(folder.glob("fits/*/xsit.*/repeat*"))
    tests = [pd.read_parquet(fit / "predictions.parquet").query("part == 'test'") for fit in fits]
    accuracies = [balanced_accuracy_score(test["truth"], test["output_1"] > 0.5) for test in tests]
    xsit = summary.loc["xsit"]
    assert xsit["balanced_accuracy"] == pytest.approx(np.mean(accuracies))
    assert xsit["balanced_accuracy_sd"] == pytest.approx(np.std(accuracies, ddof=1))
    one, other = (set(json.loads((fit / "fit.json").read_text())["kept"]) for fit in fits)
    assert xsit["overlap"] == pytest.approx(2 * len(one & other) / (len(one) + len(other)))
    assert xsit[["validation_balanced_accuracy", "ece", "mass", "match", "deletion", "seconds"]].notna().all()
    assert summary.loc["linear-regions", "mass"] > unbroken.plan["tasks"]["AD"]["chance_mass"]
    paired = unbroken.intervals.set_index(["model", "metric"]).loc["xsit", "auc"]
    assert paired["difference"] == pytest.approx(xsit["auc"] - summary.loc["linear-vertices", "auc"])
    assert "**Simulated data.**" in (folder / "results.md").read_text() and (folder / "results.png").exists()
    assert not any(b"sim-00" in path.read_bytes() for path in folder.rglob("*") if path.is_file())


def test_an_interrupted_run_resumes_to_the_same_result(tmp_path, unbroken, monkeypatch):
    epochs, original = [], SurfaceTraining.on_train_epoch_start

    def interrupt_the_fourth(self):
        epochs.append(None)
        if len(epochs) == 4:
            raise SystemExit
        original(self)

    monkeypatch.setattr("geosurf.training.module._SECONDS_BETWEEN_CHECKPOINTS", -1)
    monkeypatch.setattr(SurfaceTraining, "on_train_epoch_start", interrupt_the_fourth)
    with pytest.raises(SystemExit):
        run_suite(SUITE, tmp_path)
    assert Results.load(tmp_path).pending == 1
    pd.testing.assert_frame_equal(scores_of(run_suite(SUITE, tmp_path)), scores_of(unbroken))
    assert len(epochs) == 5


def test_shards_share_the_work(tmp_path, unbroken):
    lines = []
    first = run_suite(SUITE, tmp_path, shard=(1, 2), log=lines.append)
    assert first.pending == 4 and "Unfinished" in first.markdown()
    pd.testing.assert_frame_equal(
        scores_of(run_suite(SUITE, tmp_path, shard=(2, 2), log=lines.append)), scores_of(unbroken)
    )
    assert len(lines) == 7


def test_a_changed_model_or_cohort_is_not_mixed_in(tmp_path):
    cohort = gs.simulate(**SIMULATE).cohort
    suite = {"seeds": 1, "deletion": 0, "tasks": {"t": {"cohort": cohort, "target": "age"}}, "models": {"sit": SMALL}}
    before = run_suite(suite, tmp_path)
    wider = suite | {"models": {"sit": SMALL | {"width": 16}}}
    maps = cohort.read()
    maps[3, 0] += 0.01
    edited = gs.Cohort(cohort.table, maps, cohort.features, cohort.surface, id=cohort.id_column)
    other = suite | {"tasks": {"t": {"cohort": edited, "target": "age"}}}
    for changed, name in ((wider, "the model sit"), (other, "the task t")):
        with pytest.raises(gs.StoreError, match=f"another version of {name}"):
            run_suite(changed, tmp_path)
    pd.testing.assert_frame_equal(Results.load(tmp_path).runs, before.runs)
    assert "sit" not in set(run_suite(other, tmp_path, models=[], overwrite=True).summary["model"])
    assert not list(tmp_path.glob("fits/*/sit*"))


def test_a_trial_keeps_the_sign_of_its_score(tmp_path, fresh_start):
    @gs.register_task("negative-error")
    class NegativeError(gs.Task):
        main_score, baselines = "negative_mae", ()

        def scores(self, values, predicted):
            return {"negative_mae": -np.abs(predicted[:, 0] - values).mean()}

    kinds = {"negative-error": -1, "regression": 1}
    tasks = {kind: {"simulate": SIMULATE, "target": "age", "task": kind} for kind in kinds}
    results = run_suite({"tasks": tasks, "models": ["xsit-local"], "seeds": 1, "budget": 2, "deletion": 0}, "out")
    assert {kind: set(np.sign(rows["validation"])) for kind, rows in results.tuning.groupby("task")} == {
        kind: {sign} for kind, sign in kinds.items()
    }


def test_tuning_has_equal_budgets_and_is_blind_to_the_test_people(tmp_path):
    cohort = gs.simulate(**SIMULATE).cohort
    cohort.table["split"] = np.resize(["train", "train", "validation", "test"], len(cohort))
    maps = cohort.read()
    maps[3::4] = maps[3::4][::-1] * 1.1
    spoiled = gs.Cohort(cohort.table, maps, cohort.features, cohort.surface, id=cohort.id_column)
    suite = {
        "seeds": 1,
        "budget": 2,
        "deletion": 0,
        "protocol": {"kind": "column", "column": "split"},
        "tasks": {name: {"cohort": each, "target": "diagnosis"} for name, each in (("a", cohort), ("b", spoiled))},
        "models": {"sit": SMALL | {"search": {"learning_rate": [1e-9, 0.03]}}},
    }
    results = run_suite(suite, tmp_path)
    one, other = (rows.drop(columns=["task", "seconds"]) for _, rows in results.tuning.groupby("task"))
    columns = ["model", "settings", "validation", "chosen"]
    assert one[columns].to_numpy().tolist() == other[columns].to_numpy().tolist()
    assert set(one.groupby("model").size()) == {2}
    best = one.groupby("model")["validation"].max()
    reported = results.summary.query("task == 'a'").set_index("model")["validation_balanced_accuracy"]
    reported = reported.drop("linear-covariates")  # which has nothing to tune
    assert reported.to_dict() == pytest.approx(best.to_dict())


def test_a_users_head_enters_and_a_failing_one_loses_nothing(tmp_path, cli):
    (tmp_path / "mine.py").write_text(
        "import torch, geosurf as gs\n"
        "@gs.register_head('suite-mean')\n"
        "class Mean(gs.Head):\n"
        "    def __init__(self, layout, num_outputs, broken=False):\n"
        "        super().__init__(layout, num_outputs)\n"
        "        self.linear = torch.nn.Linear(layout.width + broken, num_outputs)\n"
        "    def forward(self, tokens):\n"
        "        return self.linear(tokens.local.mean(dim=1))\n"
    )
    gs.simulate(**SIMULATE).cohort.save(tmp_path / "cohort")
    (tmp_path / "suite.toml").write_text(
        f'imports = ["mine.py"]\n{TOML}[models]\n'
        'broken = { backbone = "sit", head = "suite-mean", options.broken = true }\n'
        '"=../a|<b>" = { backbone = "sit", head = "suite-mean" }\n'
    )
    try:
        ended = cli("benchmark", tmp_path / "suite.toml", "--out", tmp_path / "out")
    finally:
        gs.heads.base.HEADS._classes.pop("suite-mean", None)
    assert ended.code == 1 and "broken FAILED" in ended.out and r"=../a\|\<b\>" in ended.out
    assert "'=../a|<b>" in (tmp_path / "out" / "summary.csv").read_text()
    assert "shapes cannot be multiplied" in gs.io.read_table(tmp_path / "out" / "failures.csv")["error"].item()


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    gs.simulate(**SIMULATE).cohort.save(tmp_path / "cohort")
    for out in (tmp_path, tmp_path / "cohort"):
        with pytest.raises(gs.StoreError, match="Choose a new or empty folder"):
            run_suite(SUITE, out, overwrite=True)


def test_sites_classes_and_shuffled_labels(tmp_path):
    simulate = {"sizes": {"CN": 50, "AD": 50, "FTD": 50}, "order": 2, "effect": 2}
    task = {"simulate": simulate, "target": "diagnosis"}
    suite = {
        "protocol": {"kind": "leave-site-out"},
        "tasks": {"true": task, "shuffled": task | {"shuffle": True}},
        "models": ["xsit"],
    }
    results = run_suite(suite, tmp_path)
    auc = results.intervals.query("metric == 'auc' and model == 'linear-vertices'").set_index("task")
    assert auc.loc["true", "lower"] > 0.7 and auc.loc["shuffled", "lower"] < 0.5 < auc.loc["shuffled", "upper"]
    assert set(results.sites.groupby(["task", "model"])["scans"].sum()) == {150}
    assert "xsit is left out: the head psp does no multiclass tasks" in results.markdown()


def test_a_site_shortcut_is_exposed_and_the_adjustment_removes_it(tmp_path):
    suite = gs.benchmark.Suite.read(BENCHMARKS / "suites" / "confounds.toml")
    results = run_suite(suite, tmp_path, models=[], tasks=["no-disease", "no-disease-adjusted"])
    linear = results.summary.query("model == 'linear-vertices'").set_index("task")
    assert linear.loc["no-disease", "auc"] > 0.7 and linear.loc["no-disease", "within_site_auc"] < 0.6
    assert linear.loc["no-disease-adjusted", "auc"] < 0.58
    assert "The covariates alone reach AUC" in results.markdown()


def test_under_torchrun_one_process_writes(tmp_path):
    gs.simulate(**SIMULATE).cohort.save(tmp_path / "cohort")
    (tmp_path / "suite.toml").write_text(f'budget = 2\nmodels = ["xsit"]\n{TOML}')
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    command = [*launch, "--nproc-per-node=2", "-m", "geosurf", "benchmark", "suite.toml", "--device", "cpu"]
    ended = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=400)
    assert ended.returncode == 0, ended.stderr
    assert ended.stdout.count("Wrote benchmark") == 1 and ended.stderr.count("xsit, seed 0") == 1
    assert len(Results.load(tmp_path / "benchmark").summary) == 4


def test_the_real_suite(real_data, tmp_path):
    runpy.run_path(str(BENCHMARKS / "real_cohorts.py"))["build"](real_data / "thickness", tmp_path / "build/cohorts")
    (suites := tmp_path / "benchmarks/suites").mkdir(parents=True)
    (suites / "real.toml").write_text((BENCHMARKS / "suites/real.toml").read_text())
    linear = run_suite(suites / "real.toml", tmp_path / "out", models=[], tasks=["planted-smoothed"]).summary.iloc[0]
    assert list(linear[["auc", "mass", "match"]]) == pytest.approx([0.920, 0.28, 0.40], abs=0.01)


def test_xsit_local_spends_its_trials_on_the_patches_it_keeps(tmp_path):
    protocol = {"kind": "cross-validation", "folds": 2}
    results = run_suite({**SUITE, "seeds": 1, "budget": 2, "protocol": protocol, "models": ["xsit-local"]}, tmp_path)
    facts = [json.loads(path.read_text()) for path in tmp_path.glob("fits/*/xsit-local.*/*/fit.json")]
    assert {each["chosen"]["keep"] for each in facts} == {0.333, 0.192}
    one, other = (set(each["kept"]) for each in facts if each["trial"] is None)
    dice = 2 * len(one & other) / (len(one) + len(other))
    assert results.summary.set_index("model").loc["xsit-local", "fold_overlap"] == pytest.approx(dice)

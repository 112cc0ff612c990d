import numpy as np
import pytest

import geosurf as gs
from geosurf.benchmark import run_suite
from geosurf.heads.base import HEADS
from geosurf.storage import new_folder

TASK = {"simulate": {"sizes": {"CN": 24, "AD": 24}, "order": 2, "effect": 2}, "target": "diagnosis"}
SUITE = {"seeds": 1, "deletion": 0, "explain": 1, "tasks": {"AD": TASK}}
HEAD = """
import numpy as np, torch, geosurf as gs
SIGN = {sign}

@gs.register_head("signed")
class Signed(gs.Head):
    def __init__(self, layout, num_outputs, file=""):
        super().__init__(layout, num_outputs)
        self.sign = SIGN * float(np.load(file))

    def forward(self, tokens):
        return self.sign * tokens.local.mean(dim=(1, 2))[:, None] * torch.tensor([-1, 1])
"""


@pytest.mark.parametrize(("sign", "stored"), [(-1, 1), (1, -1)])
def test_a_fit_is_not_kept_after_a_constant_or_a_named_file_has_changed(tmp_path, monkeypatch, sign, stored):
    HEADS.names()
    HEADS.names()
    monkeypatch.setattr(HEADS, "_classes", dict(HEADS._classes))
    model = {"backbone": "contrast", "head": "signed", "options": {"file": str(tmp_path / "sign.npy")}}

    def auc(sign, stored, **options):
        (tmp_path / "signed.py").write_text(HEAD.format(sign=sign))
        np.save(tmp_path / "sign.npy", stored)
        suite = SUITE | {"imports": [tmp_path / "signed.py"], "models": {"mine": model}}
        return run_suite(suite, tmp_path / "out", **options).summary.set_index("model").loc["mine", "auc"]

    first = auc(1, 1)
    assert auc(1, 1, log=pytest.fail) == first != 0.5
    with pytest.raises(gs.StoreError, match="another version of the model mine"):
        auc(sign, stored)
    assert auc(sign, stored, overwrite=True) == pytest.approx(1 - first)


def test_overwrite_leaves_the_users_files(tmp_path):
    run_suite(SUITE, tmp_path)
    entry, lines = next(tmp_path.glob("fits/*/*")), []
    own = [tmp_path / "failures.csv", tmp_path / "notes.txt", entry / "plot.py"]
    for file in own:
        file.write_text("mine")
    run_suite(SUITE, tmp_path, overwrite=True, log=lines.append)
    assert len(lines) == 5  # the linear baselines, the t-map and the z-map
    own.append(next(entry.glob("repeat*")) / "remark.txt")
    own[-1].write_text("mine")
    with pytest.raises(gs.StoreError, match=r"remark\.txt"):
        run_suite(SUITE, tmp_path, overwrite=True)
    assert [file.read_text() for file in own] == ["mine"] * 4


def test_each_task_of_srun_writes_its_shard(tmp_path, monkeypatch):
    suite = SUITE | {"seeds": 2, "models": {"sit": {"width": 8, "depth": 1, "max_epochs": 1}}}
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "2")
    for rank in (0, 1):
        monkeypatch.setenv("SLURM_PROCID", str(rank))
        results = run_suite(suite, tmp_path, shard=(rank, 2))
    assert not results.pending and len(results.runs) == 7


def test_a_shard_leaves_a_fit_to_the_task_that_has_begun_it(tmp_path):
    run_suite(SUITE, tmp_path / "whole")
    fit = next(tmp_path.glob("whole/fits/*/*/repeat*")).relative_to(tmp_path / "whole")
    (tmp_path / "out").mkdir()
    (tmp_path / "out/.geosurf").touch()
    with new_folder(tmp_path / "out" / fit):
        assert run_suite(SUITE, tmp_path / "out", shard=(1, 1)).pending == 1

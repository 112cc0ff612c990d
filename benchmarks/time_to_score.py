"""How soon SiT-tiny and X-SiT, at the paper's size, reach the best validation AUC of the same models on vit-pytorch.

python benchmarks/real_cohorts.py && python benchmarks/time_to_score.py [--models sit xsit] [--seeds 0 1 2 3 4]

The real brains are resampled to fsaverage6, where there are 640 patches of 153 vertices. Seed k validates on fold k.
Both sides go through ``fit`` in bf16, with the same head, optimiser and augmentation. Ours has ``size="tiny"`` and no
other setting. The peer's schedule is shortened to ``--epochs``, which brings its best score sooner. Times run from the
call of ``fit``. Each pair of fits is added to ``--out`` and is not run again, so a run can be split or resumed.
"""

import argparse
import itertools
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from lightning.pytorch import Callback
from sklearn.metrics import roc_auc_score
from steps import vit
from torch import Tensor

import geosurf as gs

BUILD = Path(__file__).resolve().parents[1] / "build"
TASKS = {"ADULT": ("real", "ADULT", "minor"), "subtypes": ("subtypes", "label", "control")}
PAIR = ["model", "task", "seed"]


@gs.register_backbone("vit-pytorch")
class Peer(gs.Backbone):
    def __init__(self, surface: gs.Mesh, in_channels: int) -> None:
        super().__init__()
        self.layout = gs.TokenLayout(surface, surface.patches(2), 192, n_whole=1)
        self.patches = torch.tensor(self.layout.vertices)
        self.encoder = vit(*self.patches.shape, in_channels, width=192, depth=12, heads=3)

    def forward(self, x: Tensor) -> gs.Tokens:
        tokens = self.encoder(x.mT[:, :, self.patches])
        return gs.Tokens(tokens[:, 1:], tokens[:, :1])


class Validations(Callback):
    """Keeps the log odds that the head gives each validation scan, and when it did."""

    def __init__(self) -> None:
        self.started, self.found = time.perf_counter(), []

    def on_train_start(self, trainer: Any, module: Any) -> None:
        module.net.head.register_forward_hook(self.keep)

    def keep(self, head: gs.Head, _: Any, outputs: Tensor) -> None:
        if not head.training:
            seconds = time.perf_counter() - self.started
            self.found += [(odds, seconds) for odds in head.logits(outputs).diff()[:, 0].tolist()]


def curve(clf: gs.SurfaceClassifier, cohort: gs.Cohort, target: str, held: np.ndarray) -> pd.DataFrame:
    """A row for each validated epoch."""
    seen = Validations()
    history = clf.fit(cohort, target, validation=held, callbacks=seen).history_.dropna(subset="validation_loss")
    odds, seconds = np.reshape(seen.found, (len(history), len(held), 2)).transpose(2, 0, 1)
    ill = cohort.column(target).to_numpy()[held] != clf.control
    scores = {"auc": [roc_auc_score(ill, each) for each in odds], "seconds": seconds[:, -1]}
    return history[["epoch", "validation_balanced_accuracy"]].assign(**scores)


def race(model: str, task: str, seed: int, epochs: int) -> pd.DataFrame:
    name, target, control = TASKS[task]
    real, cortex = gs.Cohort.open(BUILD / "cohorts" / name), gs.Cortex(6)
    maps = gs.resample(real.read(), real.surface, cortex, mask=real.surface.mask, fill=0).astype(np.float32)
    cohort = gs.Cohort(real.table, maps, real.features, cortex, id="ID2")
    held = np.flatnonzero(pd.factorize(real.column("fold"), sort=True)[0] == seed)
    common = {"control": control, "random_state": seed, "precision": "bf16", "device": "cpu", "progress": False}
    # A small fit loads the libraries, which neither side should pay for.
    gs.SurfaceClassifier(model, max_epochs=1, **common).fit(real, target)
    ours = gs.SurfaceClassifier(model, options={"size": "tiny"}, **common)
    curves = {"geosurf": curve(ours, cohort, target, held)}
    parts, recipe = ours.trained_.net.architecture, ours.trained_.settings["recipe"] | {"max_epochs": epochs}
    peer = gs.SurfaceClassifier(
        backbone="vit-pytorch", head=parts.head, options=parts.head_options, recipe=recipe, **common
    )
    curves["peer"] = curve(peer, cohort, target, held)
    return pd.concat(each.assign(model=model, task=task, seed=seed, side=side) for side, each in curves.items())


def compared(curves: pd.DataFrame) -> pd.Series:
    """The peer's best score, when each side first has it, and our own scores. Several seeds' curves are averaged."""
    means = curves.groupby(["side", "epoch"])[["auc", "seconds"]].mean()
    peer, ours = means.loc["peer"], means.loc["geosurf"]
    best = peer.loc[peer["auc"].round(9).idxmax()]
    reached = ours["seconds"][ours["auc"] >= best["auc"] - 1e-9].min()
    return pd.Series(
        {
            "peer's best": best["auc"],
            "peer, s": best["seconds"],
            "ours, s": reached,
            "faster": best["seconds"] / reached,
            "our best": ours["auc"].max(),
            "our last": ours["auc"].iloc[-1],
            "our fit, s": ours["seconds"].max(),
            "peer's last": peer["auc"].iloc[-1],
            "peer's fit, s": peer["seconds"].max(),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", default=["sit", "xsit"])
    parser.add_argument("--tasks", nargs="+", default=list(TASKS), choices=TASKS)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(5), choices=range(5))
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--out", type=Path, default=BUILD / "time_to_score.csv")
    given = parser.parse_args()
    curves = pd.read_csv(given.out) if given.out.exists() else pd.DataFrame(columns=PAIR)
    for pair in itertools.product(given.models, given.tasks, given.seeds):
        if not (curves[PAIR] == pair).all(axis=1).any():
            found = race(*pair, given.epochs)
            curves = pd.concat([curves, found], ignore_index=True) if len(curves) else found
            curves.to_csv(given.out, index=False)
    for title, keys in {"Each seed": PAIR, "The mean curves": PAIR[:2]}.items():
        print(f"\n{title}\n{curves.groupby(keys).apply(compared, include_groups=False).round(3).to_string()}")


if __name__ == "__main__":
    main()

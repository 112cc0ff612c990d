"""Subtypes planted on the real brains, over fresh draws of labels and loadings. Run real_cohorts.py first.

A patient loses uniform(0.10, 0.40) × Dirichlet(0.3, 0.3, 0.3) of three real patterns of Alzheimer's atrophy. All scores
are of held-out people, on the table's five folds. The last lines count the subtypes where one pattern was planted.
"""

import copy
import os
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from real_cohorts import smoothed_like_the_maps, thinned
from sklearn.metrics import adjusted_rand_score, roc_auc_score

import geosurf as gs
from geosurf.attribution.comparison import network_deletion
from geosurf.attribution.metrics import own_match

DRAWS = 20
DATA = Path(os.environ["GEOSURF_TEST_DATA"], "thickness")
REAL = gs.Cohort.open(Path("build", "cohorts", "real"))
MODELS = {
    "xsit-mix": {"model": "xsit-mix"},
    "one prototype a class": {"model": "xsit-mix", "options": {"subtypes": 1}},
    "xsit-local": {"model": "xsit-local"},
    "linear-vertices": {"model": "linear-vertices"},
}


def with_random_prototypes(clf: gs.SurfaceClassifier, training: gs.Cohort) -> gs.SurfaceClassifier:
    """A copy in which each prototype is a random training person's patch at that place. Nothing is fitted again."""
    clf = copy.deepcopy(clf)
    net = clf.trained_.net
    coordinates = net.head.coordinates(net.encode(torch.tensor(training.read())).local)
    rows = torch.randint(len(training), net.head.prototype_coordinates.shape)
    net.head.prototype_coordinates.copy_(coordinates.gather(0, rows))
    return clf


def one_draw(seed: int, factors: np.ndarray) -> list[dict]:
    random, mask, rows = np.random.default_rng(seed), REAL.surface.mask, []
    ill = random.permutation(len(REAL)) % 2
    loadings = ill[:, None] * random.uniform(0.1, 0.4, (len(REAL), 1)) * random.dirichlet([0.3] * 3, len(REAL))
    lost = loadings @ factors
    cohort = thinned(REAL, lost)
    for fold in range(5):
        test = (cohort.column("fold") == fold).to_numpy()
        training, patients = cohort[~test], test & (ill == 1)
        fits = {
            name: gs.SurfaceClassifier(**each, progress=False).fit(training, ill[~test])
            for name, each in MODELS.items()
        }
        mix, net = fits["xsit-mix"], fits["xsit-mix"].trained_.net
        fits["random prototypes"] = with_random_prototypes(mix, training)
        row = {
            f"AUC, {name}": roc_auc_score(ill[test], each.outputs(cohort[test])[:, 1]) for name, each in fits.items()
        }
        row |= {f"AUC above {name}": row["AUC, xsit-mix"] - row[f"AUC, {name}"] for name in list(MODELS)[1:]}
        shares, evidence = mix.predict_subtype(cohort[patients]), mix.explain(cohort[patients]).maps
        maps, seen = cohort.read()[..., 0], [~test & (ill == label) for label in (0, 1)]
        shown = {
            "mixture of subtype maps": -shares @ mix.subtype_maps_[..., 0],
            "evidence": evidence,
            "evidence of xsit-local": fits["xsit-local"].explain(cohort[patients]).maps,
            "z-map": (maps[seen[0]].mean(axis=0) - maps[patients]) / maps[seen[0]].std(axis=0).clip(1e-6),
            "group difference": maps[seen[0]].mean(axis=0)[None] - maps[seen[1]].mean(axis=0),
        }
        row |= {f"own match, {name}": own_match(each[:, mask], lost[patients][:, mask]) for name, each in shown.items()}
        row["adjusted Rand index"] = adjusted_rand_score(loadings[patients].argmax(axis=1), shares.argmax(axis=1))
        row["deletion gain"] = network_deletion(net, 1, torch.tensor(cohort[patients].read([0])), evidence[:1]).gain
        rows.append(row | {"draw": seed, "subtypes": len(mix.subtypes_), "stability": mix.subtypes_.stability.mean()})
    return rows


def subtypes_of_one_pattern(seed: int, pattern: np.ndarray, least: float, most: float) -> int:
    random = np.random.default_rng(seed)
    ill = random.permutation(len(REAL)) % 2
    cohort = thinned(REAL, np.outer(ill * random.uniform(least, most, len(REAL)), pattern))
    return len(gs.SurfaceClassifier("xsit-mix", progress=False).fit(cohort, ill).subtypes_)


def main() -> None:
    torch.manual_seed(0)
    factors = np.load(DATA / "subtypes.npz")["factors"]
    draws = pd.DataFrame([row for seed in range(DRAWS) for row in one_draw(seed, factors)]).groupby("draw").mean()
    print(pd.DataFrame({"mean": draws.mean(), "SE": draws.sem()}).round(3), flush=True)
    planted = np.concatenate([gs.io.read_map(DATA / f"{side}.pattern.mgh") for side in ("lh", "rh")])
    planted = smoothed_like_the_maps(planted * REAL.read()[..., 0].mean(axis=0)[None], REAL.surface)[0]
    counts = {
        "the planted pattern": [subtypes_of_one_pattern(seed, planted, 0.02, 0.1) for seed in range(DRAWS)],
        "one of the three": [subtypes_of_one_pattern(seed, factors[seed % 3], 0.1, 0.4) for seed in range(DRAWS)],
    }
    for name, found in counts.items():
        print(f"With {name} alone: one subtype in {found.count(1)} of {DRAWS} draws")


if __name__ == "__main__":
    main()

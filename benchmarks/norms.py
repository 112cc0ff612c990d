"""Norms on real people: held-out calibration, a new site, and simulated sites beside neuroCombat.

GEOSURF_TEST_DATA=... python benchmarks/norms.py calibration | sites | shortcuts
"""

import contextlib
import io
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from group_maps import real_brains
from neuroCombat import neuroCombat
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold, cross_val_predict

import geosurf as gs
from geosurf.stats.adjustment import Adjustment

DATA = Path(os.environ["GEOSURF_TEST_DATA"])
CORTEX = gs.Cortex(4)
KEPT = np.r_[: CORTEX.part.n_vertices, 10_242 : 10_242 + CORTEX.part.n_vertices]
"""The vertices of fsaverage5 that make up order 4."""


def healthy() -> dict[str, tuple[np.ndarray, pd.DataFrame]]:
    maps, table = real_brains()
    people, thickness = (pd.read_csv(DATA / f"tables/oasis/oasis1_ants_{name}.csv") for name in ("people", "thickness"))
    ants = people.merge(thickness.assign(Subject=thickness["Subject"].str[:13])).query("not CDR > 0")
    ants = ants[ants["Subject"].str.endswith("MR1")]
    aseg = pd.read_csv(DATA / "tables/oasis/oasis1_aseg.csv").query("not CDR > 0")
    volumes = aseg.filter(regex="^(Left|Right|3rd|4th|CC|Brain-)").loc[:, lambda each: (each > 0).mean() > 0.9]
    return {
        "Real brains": (maps[:, KEPT][:, (maps[:, KEPT] > 0).all(axis=0) & CORTEX.mask], table[["AGE"]]),
        "OASIS-1 thickness": (ants.filter(regex="^(left|right)").to_numpy(), ants[["Age", "Gender"]]),
        "OASIS-1 volumes": (volumes.to_numpy(float), aseg[["Age", "M/F", "ICV"]]),
    }


def by_age(z: np.ndarray, covariates: pd.DataFrame) -> np.ndarray:
    return gs.stats.calibration_table(z, covariates).filter(like="age", axis=0)[["mean", "sd"]].to_numpy()


def show(name: str, thirds: np.ndarray) -> None:
    print(f"{name:48}", "   ".join(f"{mean:+.2f} ± {sd:.2f}" for mean, sd in thirds))


def calibration() -> None:
    print("Held-out z, mean ± SD in each third by age")
    for name, (values, covariates) in healthy().items():
        for curves in (True, False):
            z = gs.stats.Norms(curves).cross_validate(values, covariates)
            show(f"{name} ({len(z)}), {'curves' if curves else 'straight line'}", by_age(z, covariates))
        random, draws = np.random.default_rng(0), []
        for _ in range(20):
            old, new = np.array_split(random.permutation(len(values)), 2)
            level = values.std(axis=0) * random.normal(0.7, 0.3, values.shape[1])
            there, theirs = 1.3 * values[new] - 0.2 * values.mean(axis=0) + level, covariates.iloc[new].assign(site="b")
            norms = gs.stats.Norms().fit(values[old], covariates.iloc[old].assign(site="a"))
            draws.append(by_age(norms.adapt(there[:30], theirs[:30]).transform(there[30:], theirs[30:]), theirs[30:]))
        show("  half of them as a simulated new site, after 30", np.mean(draws, axis=0))


def learnable(values: np.ndarray, labels: np.ndarray) -> float:
    """The cross-validated AUC of logistic regression, on the principal components for speed."""
    scores = (values - values.mean(axis=0)) / values.std(axis=0)
    power, directions = np.linalg.eigh(scores @ scores.T)
    model, folds = LogisticRegression(C=0.01, max_iter=500), StratifiedKFold(5, shuffle=True, random_state=0)
    found = cross_val_predict(model, directions * np.sqrt(power.clip(0)), labels, cv=folds, method="decision_function")
    return roc_auc_score(labels, found)


def harmonised(maps: np.ndarray, table: pd.DataFrame, ill: np.ndarray, inside: np.ndarray) -> dict[str, np.ndarray]:
    named = table.assign(id=[f"p{each}" for each in range(len(maps))])
    cohort = gs.Cohort(named, maps[..., None].astype(np.float32), ["thickness"], CORTEX, id="id")
    adjustment = Adjustment.fit(cohort, ["age", "site"], controls=~ill)
    with contextlib.redirect_stdout(io.StringIO()):
        blind, told = (
            neuroCombat(maps[:, inside].T, table.assign(ill=ill), "site", kept, ["age"])["data"].T
            for kept in (None, ["ill"])
        )
    return {
        "Unharmonised": maps[:, inside],
        "Norms": gs.stats.Norms().fit(cohort[~ill]).transform(cohort)[:, inside, 0],
        "adjust": adjustment.apply(cohort.read(), adjustment.terms(cohort))[:, inside, 0],
        "neuroCombat": blind,
        "neuroCombat, given everyone's diagnosis": told,
    }


def sites(draws: int = 10) -> None:
    """Half of the people are at a site with a higher level and 1.4 times the spread; 70% there are ill, else 30%."""
    brains, table = real_brains()
    brains, rows = brains[:, KEPT], []
    pattern = np.concatenate([gs.io.read_map(DATA / f"thickness/{side}.pattern.mgh") for side in ("lh", "rh")])[KEPT]
    inside, mean = (brains > 0).all(axis=0) & CORTEX.mask, brains.mean(axis=0)
    for kind in ("the same everywhere", "with a pattern"):
        for seed in range(100, 100 + draws):
            random = np.random.default_rng(seed)
            place = random.permutation(len(brains))
            second, ill = place < 90, np.where(place < 90, place % 10 < 7, place % 10 < 3)
            truth = brains * (1 - np.outer(ill * random.uniform(0.02, 0.1, len(ill)), pattern))
            fields = gs.smooth(random.normal(size=(CORTEX.n_vertices, 2)), CORTEX, 25).T
            fields *= (kind == "with a pattern") / fields[:, inside].std()
            level, spread = 0.15 + 0.08 * fields[0], 1.4 * np.exp(0.1 * fields[1])
            maps = np.where(second[:, None], mean + level + spread * (truth - mean), truth) * inside
            covariates = pd.DataFrame({"age": table["AGE"], "site": np.where(second, "b", "a")})
            for name, values in ({"No site": truth[:, inside]} | harmonised(maps, covariates, ill, inside)).items():
                # Age is taken out of all alike, since neuroCombat keeps it.
                values = gs.analysis.WScore().fit(values[~ill], table[["AGE"]][~ill]).transform(values, table[["AGE"]])
                load = values @ (pattern[inside].mean() - pattern[inside])
                rows.append(
                    {
                        "kind": kind,
                        "method": name,
                        "site, controls": learnable(values[~ill], second[~ill]),
                        "site, patients": learnable(values[ill], second[ill]),
                        "site by spread": roc_auc_score(second[~ill], values[~ill].std(axis=1)),
                        "disease, learnt": learnable(values, ill),
                        "disease, by its pattern": roc_auc_score(ill, load),
                    }
                )
    print(f"\nAUC, mean of {draws} draws")
    print(pd.DataFrame(rows).groupby(["kind", "method"], sort=False).mean().round(2).to_string())


def shortcuts(draws: int = 5) -> None:
    """Nobody is ill, but 80% of one site and 20% of the other are called so. A held-out AUC above 0.5 is the site."""
    brains, table = real_brains()
    real, rows = gs.Cohort.from_array(brains).at_order(3), []
    maps, mean = real.read(), real.read().mean(axis=0)
    for name, level, spread in (
        ("no different", 0, 1),
        ("spread × 1.5", 0, 1.5),
        ("level + 0.2 mm, spread × 0.7", 0.2, 0.7),
    ):
        for seed in range(draws):
            place = np.random.default_rng(seed).permutation(len(maps))
            second, called = place < 90, np.where(place < 90, place % 5 > 0, place % 5 == 0)
            changed = np.where(second[:, None, None], mean + level * (mean > 0) + spread * (maps - mean), maps)
            people = real.table.assign(age=table["AGE"], site=np.where(second, "b", "a"))
            cohort = gs.Cohort(people, changed.astype(np.float32), ["thickness"], real.surface, id="id")
            for method in ("linear", "norms"):
                model = gs.SurfaceClassifier(adjust=["age", "site"], adjust_method=method, progress=False)
                found = cross_val_predict(
                    model, cohort, called.astype(int), cv=gs.PersonSplit(5), method="predict_proba"
                )
                rows.append({"site": name, "adjust_method": method, "AUC": roc_auc_score(called, found[:, 1])})
    print(pd.DataFrame(rows).groupby(["site", "adjust_method"], sort=False)["AUC"].agg(["mean", "max"]).round(2))


if __name__ == "__main__":
    {"calibration": calibration, "sites": sites, "shortcuts": shortcuts}[sys.argv[1]]()

"""The explanation space at the paper's size: 3,253 simulated people, 124 regions, three kinds of feature.

python benchmarks/analysis.py              # fitting and explaining, and each slow step beside its library's own form
python benchmarks/analysis.py --times 10   # time and peak memory at ten times the size
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Callable
from importlib import import_module

import numpy as np
import pandas as pd

import geosurf as gs
from geosurf.analysis.clusters import ward
from geosurf.anatomy.hierarchy import leaves

SIZES = {"CN": 1695, "MCI": 817, "AD": 548, "FTD": 193}


def study(times: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """100 leaves, each with all three kinds, so that the 24 parents make 372 features. No network is needed for
    timing, so relevance and subcortical thickness are noisy copies of volume."""
    rng, tables, visits = np.random.default_rng(0), [], []
    for seed in range(times):
        simulation = gs.simulate(SIZES, order=2, seed=seed)
        regions, columns = simulation.cohort.regions, {}
        for leaf in [leaf for leaf in leaves() if "pole" not in leaf and leaf != "csf"]:
            volume = regions[f"volume:{leaf}"]
            copies = volume.to_numpy() / volume.mean() * rng.lognormal(0, 0.05, (2, len(volume)))
            thickness = regions.get(f"thickness:{leaf}", copies[0])
            columns |= {f"volume:{leaf}": volume, f"thickness:{leaf}": thickness, f"relevance:{leaf}": copies[1] - 1}
        table = pd.concat([simulation.cohort.table.assign(held_out=True), pd.DataFrame(columns)], axis=1)
        for frames, frame in ((tables, table), (visits, simulation.follow_up)):
            frames.append(frame.assign(participant_id=frame.participant_id + f"-{seed}"))
    return pd.concat(tables, ignore_index=True), pd.concat(visits, ignore_index=True)


def seconds(step: Callable[[], object]) -> float:
    started = time.perf_counter()
    step()
    return time.perf_counter() - started


def beside_peers(reference: gs.analysis.Reference) -> None:
    import statsmodels.api as sm
    import statsmodels.formula.api as smf
    from scipy.cluster.hierarchy import linkage
    from sklearn.feature_selection import mutual_info_classif

    w, people, points = reference.w_scores, reference.people, reference.w_scores[reference.selected].to_numpy()
    controls, covariates = people.diagnosis == "CN", people[["age", "sex", "etiv", "field_strength"]]
    design = sm.add_constant(pd.get_dummies(covariates, drop_first=True).astype(float))
    visits = reference.visits.join(people, on="person")
    steps = {
        "w-scores (statsmodels OLS)": (
            lambda: [w[name] - sm.OLS(w[name][controls], design[controls]).fit().predict(design) for name in w],
            lambda: gs.analysis.WScore().fit(w[controls], covariates[controls]).transform(w, covariates),
        ),
        "mutual information (scikit-learn)": (
            lambda: mutual_info_classif(w, people.diagnosis, random_state=0),
            lambda: gs.analysis.mutual_information(w, people.diagnosis),
        ),
        "Ward (SciPy)": (lambda: linkage(points, "ward"), lambda: ward(points)),
        "mixed model (statsmodels)": (
            lambda: smf.mixedlm("mmse ~ age + sex + (diagnosis + cluster) * months", visits, groups="person").fit(),
            lambda: gs.analysis.fit_trajectories(people, reference.visits, "mmse"),
        ),
    }
    for name, (theirs, ours) in steps.items():
        peer, own = seconds(theirs), seconds(ours)
        print(f"{name:34} peer {peer:6.2f} s  ours {own:6.2f} s  {peer / own:5.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--times", type=int, default=1)
    times = parser.parse_args().times
    table, visits = study(times)
    libraries = ("lifelines", "statsmodels.api", "sklearn.linear_model", "sklearn.neighbors", "geosurf.analysis.space")
    print(f"imports                    {seconds(lambda: list(map(import_module, libraries))):7.2f} s")

    def fit(space: gs.analysis.ExplanationSpace) -> float:
        return seconds(lambda: space.fit(gs.analysis.Records.from_table(table, follow_up=visits)))

    space = gs.analysis.ExplanationSpace(bootstrap=0)
    print(f"fit                        {fit(space):7.2f} s")
    reference = space.reference_
    print(f"  {len(table):,} people, {reference.w_scores.shape[1]} features, {len(reference.selected)} selected")
    with tempfile.TemporaryDirectory() as folder:
        print(f"save                       {seconds(lambda: space.save(f'{folder}/analysis')):7.2f} s")
        print(f"load                       {seconds(lambda: space.load(f'{folder}/analysis')):7.2f} s")
        everyone = space.explain_all(gs.analysis.Records.from_table(table, follow_up=visits))
        print(
            f"explain and write everyone {seconds(lambda: gs.analysis.write_people(everyone, f'{folder}/all')):7.2f} s"
        )
    rows = [table[row : row + 1].assign(participant_id="new") for row in range(30)]
    each = [seconds(lambda row=row: space.explain(row)) for row in rows]
    print(f"explain one row of a table {1000 * np.median(each):7.1f} ms (slowest of 30: {1000 * max(each):.1f})")
    print(f"peak memory                {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:7.2f} GB")
    if times == 1:
        print(f"fit with 1,000 resamples   {fit(gs.analysis.ExplanationSpace()):7.2f} s")
        beside_peers(reference)


if __name__ == "__main__":
    main()

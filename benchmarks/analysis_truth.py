"""Whether the explanation space tells the truth on simulated people, where the truth is known.

python benchmarks/analysis_truth.py tables       # slopes, rates, coverage and shuffled labels, over 20 cohorts
python benchmarks/analysis_truth.py relevance    # findings and outsiders' w-scores, from PSP evidence and from LRP
"""

import sys
from collections import defaultdict

import numpy as np
import pandas as pd

import geosurf as gs
from geosurf.analysis import ExplanationSpace, Records, describe
from geosurf.anatomy.hierarchy import leaves


def outsiders(sizes: dict[str, int], **options: float) -> tuple[gs.Cohort, pd.DataFrame]:
    """People whose ids no reference has, and their visits."""
    simulation = gs.simulate(sizes, **options)
    for table in (simulation.cohort.table, simulation.follow_up):
        table["participant_id"] = "new-" + table.participant_id
    return simulation.cohort, simulation.follow_up


def tables(cohorts: int = 20) -> None:
    found = defaultdict(list)
    for seed in range(cohorts):
        simulation = gs.simulate({"CN": 200, "MCI": 100, "AD": 80, "FTD": 40}, order=2, seed=seed)
        records = Records.from_cohort(simulation.cohort, follow_up=simulation.follow_up)
        space = ExplanationSpace(bootstrap=0).fit(records)
        reference, group = space.reference_, simulation.truth.group
        # A cluster's truth is the mean of what was planted in its members.
        people = reference.people.assign(hazard=-np.log1p(-group.map(simulation.conversion_rates)))
        people["slope"] = [simulation.slopes.loc[cell] for cell in zip(people.diagnosis, group, strict=True)]
        at_risk = simulation.cohort.table.cdr < 1
        for row in reference.trajectories["mmse"].slopes.query("cluster != 'all'").itertuples():
            whole = row.diagnosis == "all"
            truth = people.slope[(people.cluster == row.cluster) & (whole | (people.diagnosis == row.diagnosis))].mean()
            name = "cluster's MMSE slope within its interval" + ("" if whole else ", by diagnosis")
            found[name].append(row.lower < truth < row.upper)
        for row in reference.survival.rates.itertuples():
            truth = people.hazard[(people.cluster == row.cluster) & at_risk].mean()
            found["cluster's conversion rate within its interval"].append(row.lower < truth < row.upper)
        found["clustered with their planted group"].append(
            ((people.cluster == reference.cluster_names[0]) == (group == "stable")).mean()
        )
        planted = people.assign(cluster=group)
        for row in gs.analysis.fit_trajectories(planted, reference.visits, "mmse").slopes.itertuples():
            if "all" not in (row.cluster, row.diagnosis):
                truth = simulation.slopes.loc[row.diagnosis, row.cluster]
                found["planted group's MMSE slope within its interval"].append(row.lower < truth < row.upper)

        cohort, visits = outsiders(dict.fromkeys(reference.diagnoses, 40), order=2, seed=1000 + seed)
        later = visits[visits.months == 36].set_index("participant_id")
        for person, diagnosis in zip(space.explain_all(cohort), cohort.table.diagnosis, strict=True):
            found[f"90% set holds {diagnosis}"].append(diagnosis in person.conformal_set)
            found[f"a finding among the key facts, {diagnosis}"].append(person.beyond_chance)
            found[f"any finding by the paper's rule, {diagnosis}"].append(bool(person.sentences))
            found["diagnoses in a set"].append(len(person.conformal_set))
            for row in person.projection.query("months == 36").itertuples() if person.id in later.index else ():
                inside = row.lower <= later.loc[person.id, row.score] <= row.upper
                found[f"95% projection holds {row.score.upper()} at 36 months"].append(inside)

        records.scans["diagnosis"] = np.random.default_rng(seed).permutation(records.scans.diagnosis)
        shuffled = ExplanationSpace(threshold=0.02, bootstrap=0).fit(records).reference_
        for name, result in {"true": reference, "shuffled": shuffled}.items():
            found[f"V-measure, {name} diagnoses"].append(result.comparison.query("metric == 'v_measure'").value.mean())
    for name, values in sorted(found.items()):
        print(f"{name:50} {np.mean(values):.3f}  of {len(values):,}")


def relevance() -> None:
    simulation = gs.simulate({"CN": 150, "AD": 100}, order=3, seed=0)
    new, _ = outsiders({"CN": 300, "AD": 100}, order=3, seed=1)
    is_control = (new.table.diagnosis == "CN").to_numpy()
    cortical = [region for region in leaves() if f"thickness:{region}" in new.regions]
    planted = np.isin(cortical, simulation.planted_regions["AD"])
    small = {"options": {"channels": [16, 16]}, "max_epochs": 15}
    for model, method, settings in (("xsit-local", "evidence", {}), ("spiralnet", "lrp", small)):
        crossfit = gs.CrossFit(gs.SurfaceClassifier(model=model, random_state=0, **settings), 4, method)
        crossfit.fit(simulation.cohort, "diagnosis")
        space = ExplanationSpace(bootstrap=0).fit(Records.from_cohort(simulation.cohort, relevance=crossfit))
        w = space.transform(Records.from_cohort(new, relevance=crossfit))
        print(f"{model}, {method}")
        for kind in space.kinds:
            controls = w[is_control].filter(like=f"{kind}:")
            print(f"  outside controls' {kind:10} mean {controls.mean().mean():+.2f}  SD {controls.std().mean():.2f}")
        for name, scores in {"all kinds": w, "relevance alone": w.filter(like="relevance:")}.items():
            named = np.array([np.isin(cortical, describe(row).region) for _, row in scores.iterrows()])
            patients = named[~is_control]
            print(
                f"  {name:16} a cortical region is named: planted {patients[:, planted].mean():.1%}, other "
                f"{patients[:, ~planted].mean():.1%}, in controls {named[is_control].mean():.1%}; "
                f"{planted[np.argsort(-patients.sum(axis=0))[:10]].sum()} of the 10 most named are planted"
            )


if __name__ == "__main__":
    {"tables": tables, "relevance": relevance}[sys.argv[1]]()

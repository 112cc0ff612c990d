"""The clusters' names, which promise a prognosis only where the data bears one out."""

from dataclasses import replace

import pandas as pd

from geosurf.analysis.reference import Reference


def numbered(count: int) -> list[str]:
    return [f"cluster {number}" for number in range(1, count + 1)]


def with_earned_names(reference: Reference) -> Reference:
    """The paper's ``stable`` and ``converter`` if the clusters hold up and dementia went further in all but the first.

    Otherwise, as for children or for clusters that change with the sample, they are numbered.
    """
    count = len(reference.cluster_names)
    names = numbered(count)
    if reference.clusters_hold and _went_further(reference):
        names = ["stable", *(f"converter {rank}" if count > 2 else "converter" for rank in range(1, count))]
    new = dict(zip(reference.cluster_names, names, strict=True))

    def renamed(holder: object, *parts: str) -> dict[str, pd.DataFrame]:
        tables = {part: getattr(holder, part) for part in parts}
        return {part: t.assign(cluster=[new.get(name, name) for name in t.cluster]) for part, t in tables.items()}

    survival = reference.survival
    return replace(
        reference,
        people=renamed(reference, "people")["people"],
        cluster_names=names,
        trajectories={
            score: replace(fitted, **renamed(fitted, "slopes", "curves"))
            for score, fitted in reference.trajectories.items()
        },
        survival=survival and replace(survival, **renamed(survival, "curves", "at_risk", "rates", "hazard_ratios")),
    )


def _went_further(reference: Reference) -> bool:
    """Whether each other cluster's people had a higher global CDR than the first's when they were last followed up."""
    if reference.survival is None:
        return False
    later = reference.visits[reference.visits.months > 0].sort_values("months")
    last = later.groupby("person").cdr.last()
    means = last.groupby(reference.people.cluster[last.index]).mean().reindex(reference.cluster_names)
    return bool((means.iloc[1:] > means.iloc[0]).all())

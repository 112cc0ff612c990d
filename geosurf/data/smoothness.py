"""Whether the classes that a model is to learn were smoothed differently, which it would learn in their place.

A smoother acts on everything in a map, all over the surface, and most on the finest detail. So what is compared is the
share of the finest detail in what is each person's own. Disease and age add patterns that people share, or that lie in
some places only, and those are looked past.
"""

from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from geosurf.data.cohort import Cohort
from geosurf.errors import InputError
from geosurf.io.columns import find_column
from geosurf.mesh.mesh import Mesh

_FEWEST, _MOST = 6, 40
"""People in each of two groups."""
_MOST_CLASSES = 8
_POWERS = 1, 3, 6
"""Of the Laplacian, which pick out ever finer detail."""
_PLACES, _REGIONS, _SHARED_PATTERNS = 1000, 16, 3
_MIN_DIFFERENCE, _MIN_AUC, _SIGNIFICANCE = 0.1, 0.75, 1e-3
"""The first is a log ratio. 21 mm against 20 gives 0.16, another smoother 2 to 4, and children against adults 0.02."""


def check_smoothed_alike(cohort: Cohort, rows: NDArray[np.int64], strata: NDArray[Any], target: str) -> None:
    """Raise if the smoothing of these ``rows`` goes with their ``strata``: a class, or a number's upper half."""
    if cohort.provenance.get("smoothing_check") is False or (probe := _probe(cohort.surface)) is None:
        return
    once = np.sort(np.unique(cohort.ids[rows], return_index=True)[1])
    rows, strata = rows[once], strata[once]
    is_number = strata.dtype.kind == "f" and len(np.unique(strata)) > _MOST_CLASSES
    groups = pd.factorize(strata > np.nanmedian(strata) if is_number else strata)[0]
    site = find_column(cohort.table, "site")
    sites = pd.factorize(cohort.table[site])[0][rows] if site else np.zeros(len(rows), int)
    operator, regions = probe
    details = cache(lambda place: operator @ cohort.read(rows[place]))
    for inside, outside in _comparisons(groups, sites):
        ours, theirs = (np.array([details(place) for place in places], float) for places in (inside, outside))
        for channel, name in enumerate(cohort.features):
            if (auc := _separation(*(_fineness(each[..., channel], regions) for each in (ours, theirs)))) is not None:
                raise InputError(
                    f"The {name} maps were not all smoothed alike, and that goes with {target}: all over the surface, "
                    f"scans such as {cohort.ids[rows[inside[0]]]} have {'more' if auc > 0.5 else 'less'} fine detail "
                    f"than scans such as {cohort.ids[rows[outside[0]]]} (AUC {max(auc, 1 - auc):.2f} from that alone). "
                    "A model would learn this in place of the anatomy. Prepare everyone from unsmoothed maps, with one "
                    "--fwhm. If all did go through one pipeline, prepare with --no-smoothing-check "
                    "(smoothing_check=False)."
                )


def _comparisons(groups: NDArray[Any], sites: NDArray[Any]) -> Iterator[tuple[NDArray[np.int64], NDArray[np.int64]]]:
    """For the largest groups, as many of their places as of the others'.

    They are from the same sites where that can be had, since a difference between sites is the confound check's.
    """
    order = np.random.default_rng(0).permutation(len(groups))
    largest = pd.Series(groups).value_counts().index
    for group in largest[: 1 if len(largest) == 2 else _MOST_CLASSES]:
        for strata in (sites[order], np.zeros(len(order), int)):
            is_member = groups[order] == group
            ranks = pd.Series(order).groupby([strata, is_member]).cumcount().to_numpy()
            # The nth member at a site is paired with the nth other person there.
            keys = strata * len(order) + ranks
            _, ours, theirs = np.intersect1d(keys[is_member], keys[~is_member], return_indices=True)
            if len(ours) >= _FEWEST:
                kept = np.argsort(ranks[is_member][ours], kind="stable")[:_MOST]
                yield order[is_member][ours[kept]], order[~is_member][theirs[kept]]
                break


@lru_cache(maxsize=2)
def _probe(surface: Mesh) -> tuple[sparse.csr_array, list[NDArray[np.int64]]] | None:
    """[powers · places, V] each of ``_POWERS`` of the graph Laplacian at some vertices, and those places by region."""
    from scipy.sparse.csgraph import dijkstra

    adjacency, near_edge = surface.adjacency, ~surface.mask
    for _ in range(4):
        near_edge = near_edge | (adjacency @ near_edge > 0)
    inner = np.flatnonzero(~near_edge)
    if len(inner) < 10 * _REGIONS or not adjacency.nnz:
        return None
    places = np.random.default_rng(0).permutation(inner)[:_PLACES]
    nearest = dijkstra(adjacency, indices=places[:_REGIONS], min_only=True, return_predecessors=True)[2][places]
    regions = [region for seed in np.unique(nearest) if len(region := np.flatnonzero(nearest == seed)) >= 10]
    means = sparse.diags_array(1 / np.diff(adjacency.indptr).clip(1)) @ adjacency
    laplacian = sparse.csr_array(sparse.eye_array(surface.n_vertices) - means)
    powers = [laplacian[places]]
    while len(powers) < _POWERS[-1]:
        powers.append(powers[-1] @ laplacian)
    operator = sparse.csr_array(sparse.vstack([powers[power - 1] for power in _POWERS]))
    return (operator, regions) if len(regions) > 3 else None


def _fineness(details: NDArray[np.float64], regions: Sequence[NDArray[np.int64]]) -> NDArray[np.float64]:
    """[2, people, regions] the log of fine and of finest detail over coarse detail, without what these people share."""
    sizes = []
    for part in np.hsplit(details - details.mean(axis=0), len(_POWERS)):
        rank = min(_SHARED_PATTERNS, len(part) // 5)
        shared = np.linalg.eigh(part @ part.T)[1][:, len(part) - rank :]
        own = np.abs(part - shared @ (shared.T @ part))
        sizes.append(np.stack([np.median(own[:, region], axis=1) for region in regions], axis=1))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(sizes[1:] / sizes[0])


def _separation(ours: NDArray[np.float64], theirs: NDArray[np.float64]) -> float | None:
    """The AUC by which fineness tells two groups apart, if they differ in it as they do after other smoothing."""
    if not np.isfinite([ours, theirs]).all():
        return None
    differences = np.median(ours, axis=1) - np.median(theirs, axis=1)
    middle = np.median(differences, axis=1)
    least = np.quantile(differences * np.sign(middle)[:, None], 0.1, axis=1)
    # How evenly the regions differ: near 1 after other smoothing, and 0 where some are spared.
    fine, finest = np.where(least >= _MIN_DIFFERENCE, least / np.abs(middle).clip(_MIN_DIFFERENCE), 0)
    # A pattern with sharp edges reaches into every region too, but it makes the finest detail differ much and unevenly.
    is_slight = abs(middle[1]) < 0.5
    if fine >= (0.45 if is_slight or finest >= 0.75 else 0.75):
        band = 0
    elif is_slight and finest >= 0.6:
        band = 1
    else:
        return None
    from scipy.stats import ttest_ind

    first, second = np.median(ours[band], axis=1), np.median(theirs[band], axis=1)
    auc = float((first[:, None] > second).mean())
    is_clear = max(auc, 1 - auc) >= _MIN_AUC and ttest_ind(first, second).pvalue < _SIGNIFICANCE
    return auc if is_clear else None

"""Ward's clusters, and how well they survive a change of sample."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from geosurf.analysis.features import Array
from geosurf.analysis.subspace import Fold

MOST_IN_MATRIX = 16_000
"""Up to this many people, their distances (1 GB) are computed at once by matrix products, which is much the faster."""
MOST_IN_FOLD = 6_000
"""A larger fold clusters a random sample of this size."""


@dataclass(frozen=True, eq=False)
class Clusters:
    """Cluster 0 has the largest share of controls."""

    labels: NDArray[np.int64]
    centroids: Array
    linkage: Array

    @classmethod
    def fit(cls, points: Array, is_control: NDArray[np.bool_], count: int) -> "Clusters":
        """Ward's method on Euclidean distances. Clusters are numbered by their falling share of controls."""
        from scipy.cluster.hierarchy import fcluster

        linkage = ward(points)
        # Cutting by the order of the merges gives ``count`` clusters even where their heights are tied.
        steps = np.arange(len(linkage), dtype=float)
        labels = fcluster(linkage, count, "maxclust_monocrit", monocrit=steps) - 1
        centroids = np.array([points[labels == label].mean(axis=0) for label in range(count)])
        share = np.bincount(labels, is_control) / np.bincount(labels)
        order = np.lexsort([np.linalg.norm(centroids, axis=1), -share])
        return cls(np.argsort(order)[labels], centroids[order], linkage)

    def assign(self, points: Array) -> NDArray[np.int64]:
        """[rows] the nearest centroid."""
        return np.argmin(np.square(self.centroids).sum(axis=1) - 2 * points @ self.centroids.T, axis=1)


def ward(points: Array) -> Array:
    """SciPy's linkage matrix, in memory that stays bounded however many people there are."""
    import fastcluster

    count = len(points)
    if count > MOST_IN_MATRIX:
        return fastcluster.linkage_vector(points, "ward")
    points = points - points.mean(axis=0)
    squares = np.square(points).sum(axis=1)
    distances, filled = np.empty(count * (count - 1) // 2), 0
    for start in range(0, count, 128):
        rows = slice(start, start + 128)
        block = squares[rows, None] + squares[start:] - 2 * points[rows] @ points[start:].T
        for offset, row in enumerate(block, 1):
            distances[filled : (filled := filled + len(row) - offset)] = row[offset:]
    np.sqrt(distances.clip(min=0, out=distances), out=distances)
    return fastcluster.linkage(distances, "ward", preserve_input=False)


def cluster_fold(
    points: Array, train: NDArray[np.bool_], is_control: NDArray[np.bool_], count: int, random_state: int
) -> NDArray[np.int64]:
    """[people] cluster those in ``train``, and give all others the nearest centroid."""
    rows = np.sort(np.random.default_rng(random_state).permutation(np.flatnonzero(train))[:MOST_IN_FOLD])
    clusters = Clusters.fit(points[rows], is_control[rows], count)
    labels = clusters.assign(points)
    labels[rows] = clusters.labels
    return labels


def stability(folds: Sequence[Fold], is_control: NDArray[np.bool_], count: int, random_state: int) -> float:
    """Fleiss' κ, with the folds as raters who each put everyone into a cluster."""
    from statsmodels.stats.inter_rater import aggregate_raters, fleiss_kappa

    ratings = [
        cluster_fold(fold.subspace.axes.coordinates(fold.w), fold.train, is_control, count, random_state)
        for fold in folds
    ]
    return float(fleiss_kappa(aggregate_raters(np.transpose(ratings), count)[0]))

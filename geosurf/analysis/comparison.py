"""The paper's table 2: how well clusters in each space follow the diagnoses, here on held-out people."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import entr, gammaln

from geosurf.analysis.clusters import cluster_fold
from geosurf.analysis.features import Array
from geosurf.analysis.selection import passing
from geosurf.analysis.settings import Settings
from geosurf.analysis.subspace import Axes, Fold, chosen
from geosurf.stats.bootstrap import resamples
from geosurf.tables.regions import kind_of

METRICS = ("v_measure", "ami", "homogeneity", "completeness", "ari", "fmi", "silhouette", "davies_bouldin")
COLUMNS = ["space", "metric", "value", "lower", "upper", "n_features", "note"]
_PAPER_ORDER = ("relevance", "volume", "thickness")


def spaces(kinds: Sequence[str]) -> list[tuple[str, ...]]:
    """Each kind alone, morphology together, the enriched space and everything: with the paper's kinds, its five."""
    usual = tuple(kind for kind in _PAPER_ORDER if kind in kinds)
    every = (*usual, *(kind for kind in kinds if kind not in usual))
    morphology = tuple(kind for kind in usual if kind != "relevance")
    return [space for space in dict.fromkeys([*((kind,) for kind in every), morphology, usual, every]) if space]


def compare_spaces(
    folds: Sequence[Fold],
    names: Sequence[str],
    diagnoses: NDArray[np.int64],
    included: NDArray[np.bool_],
    settings: Settings,
) -> pd.DataFrame:
    """A row per space and metric, for the ``included`` people.

    Norms, selection and clusters come from a fold's training people, and its other people go to the nearest centroid.
    Agreement with the diagnoses is measured on all held-out people together, separation within each fold. The 95%
    intervals resample the held-out people, and so leave out the variation of the fit.
    """
    threshold, seed = settings.threshold, settings.random_state
    kinds = np.array([kind_of(name) for name in names])
    eligible = np.all([~np.isnan(fold.subspace.information) for fold in folds], axis=0)
    truth, rows = diagnoses[included], []
    for space in spaces(list(dict.fromkeys(kinds[eligible].tolist()))):
        assigned, passed, parts = np.empty(len(truth), dtype=np.int64), [], []
        for fold in folds:
            information = np.where(np.isin(kinds, space), fold.subspace.information, np.nan)
            points = Axes.fit(fold.w[fold.train], chosen(information, threshold)).coordinates(fold.w[included])
            test = ~fold.train[included]
            assigned[test] = cluster_fold(points, ~test, truth == 0, settings.n_clusters, seed)[test]
            passed.append(passing(information, threshold).sum())
            if 1 < len(set(assigned[test])) < test.sum():
                parts.append((test, points[test], assigned[test], _silhouettes(points[test], assigned[test])))
        draws = []
        for weights in resamples(np.arange(len(truth)), settings.bootstrap, seed):
            apart = [separation(weights[:, test], own, labels, widths) for test, own, labels, widths in parts]
            draws.append(np.hstack([agreement(weights, truth, assigned), _mean_of_known(apart, len(weights))]))
        value, *resampled = np.vstack(draws)
        bounds = pd.DataFrame(resampled, columns=METRICS, dtype=float).quantile([0.025, 0.975])
        causes = {
            "no feature passed selection, so the best one stood in": passed.count(0),
            "the held-out people formed no two clusters whose separation could be measured": len(folds) - len(parts),
        }
        note = " ".join(f"In {count} of {len(folds)} folds {cause}." for cause, count in causes.items() if count)
        rows += [
            (" + ".join(space), metric, value[index], *bounds[metric], np.mean(passed), note)
            for index, metric in enumerate(METRICS)
        ]
    return pd.DataFrame(rows, columns=COLUMNS)


def agreement(weights: Array, truth: NDArray[np.int64], assigned: NDArray[np.int64]) -> Array:
    """[draws, 6] scikit-learn's external metrics, for all draws at once. ``weights`` count each person in each draw."""
    shape = (truth.max() + 1, assigned.max() + 1)
    cell = np.ravel_multi_index((truth, assigned), shape)
    tables = (weights @ np.eye(shape[0] * shape[1])[cell]).reshape(-1, *shape)
    classes, clusters, total = tables.sum(axis=2), tables.sum(axis=1), len(truth)
    h_classes, h_clusters = entr(classes / total).sum(axis=1), entr(clusters / total).sum(axis=1)
    shared = (h_classes + h_clusters - entr(tables / total).sum(axis=(1, 2))).clip(min=0)
    mean_entropy, chance = (h_classes + h_clusters) / 2, _expected_information(classes, clusters, total)

    both, same_class, same_cluster = (
        (each * (each - 1) / 2).reshape(len(tables), -1).sum(axis=1) for each in (tables, classes, clusters)
    )
    expected = same_class * same_cluster / (total * (total - 1) / 2)
    return np.column_stack(
        [
            _ratio(shared, mean_entropy),
            _ratio(shared - chance, mean_entropy - chance),
            _ratio(shared, h_classes),
            _ratio(shared, h_clusters),
            _ratio(both - expected, (same_class + same_cluster) / 2 - expected),
            _ratio(both, np.sqrt(same_class * same_cluster)),
        ]
    )


def separation(weights: Array, points: Array, assigned: NDArray[np.int64], silhouettes: Array) -> Array:
    """[draws, 2] the mean silhouette and the Davies-Bouldin index; NaN for a draw that misses a cluster."""
    centroids, scatter = [], []
    with np.errstate(invalid="ignore", divide="ignore"):
        for cluster in np.unique(assigned):
            own, shares = points[assigned == cluster], weights[:, assigned == cluster]
            shares = shares / shares.sum(axis=1, keepdims=True)
            centre = shares @ own
            squares = np.square(centre).sum(axis=1)[:, None] + np.square(own).sum(axis=1) - 2 * centre @ own.T
            centroids.append(centre)
            scatter.append((shares * np.sqrt(squares.clip(min=0))).sum(axis=1))
        centres, spread = np.array(centroids), np.array(scatter)
        gaps = np.linalg.norm(centres[:, None] - centres, axis=-1)
        overlap = (spread[:, None] + spread) / np.where(gaps == 0, np.inf, gaps)
        return np.column_stack([weights @ silhouettes / weights.sum(axis=1), overlap.max(axis=1).mean(axis=0)])


def _silhouettes(points: Array, assigned: NDArray[np.int64]) -> Array:
    from sklearn import config_context
    from sklearn.metrics import silhouette_samples

    with config_context(working_memory=64):
        return silhouette_samples(points, assigned)


def _expected_information(classes: Array, clusters: Array, total: int) -> Array:
    """[draws] the mutual information of random tables with these margins (Vinh et al. 2010)."""
    log_factorial = gammaln(np.arange(total + 1) + 1)
    a, b = classes.astype(int)[:, :, None, None], clusters.astype(int)[:, None, :, None]
    # A hypergeometric count has an SD below √total / 4, so this is ten of them to each side.
    reach = int(2.5 * np.sqrt(total)) + 5
    n = a * b // total + np.arange(-reach, reach + 1)
    cells = np.array([n, a - n, b - n, total - a - b + n])
    possible = (cells >= 0).all(axis=0) & (n > 0)
    margins = sum(log_factorial[each] for each in (a, b, total - a, total - b)) - log_factorial[total]
    chance = np.exp(np.where(possible, margins - log_factorial[cells.clip(0, total)].sum(axis=0), -np.inf))
    return (chance * n / total * np.log(total * n.clip(min=1) / (a * b).clip(min=1))).sum(axis=(1, 2, 3))


def _ratio(top: Array, bottom: Array) -> Array:
    """A metric is 1 where there was nothing to get wrong, as in scikit-learn."""
    return np.divide(top, bottom, out=np.ones_like(top), where=bottom > 1e-12)


def _mean_of_known(parts: list[Array], draws: int) -> Array:
    return (
        np.ma.masked_invalid(np.reshape(parts or np.full((draws, 2), np.nan), (-1, draws, 2)))
        .mean(axis=0)
        .filled(np.nan)
    )

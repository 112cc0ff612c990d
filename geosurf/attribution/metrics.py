"""Measures of a map's faithfulness, on arrays, so that any model's maps can be scored."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from scipy.stats import rankdata

from geosurf.errors import InputError
from geosurf.mesh.vertex_sets import averaging
from geosurf.nn.tokens import TokenLayout

FRACTIONS = (0.0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1.0)
_MOST_BLURS = 64


def mass(maps: ArrayLike, pattern: ArrayLike) -> float:
    """The share of an explanation that lies on a known pattern: ``Σ |map| · pattern / Σ |map|``.

    Chance is the pattern's mean. One lucky vertex gives 1, so read it beside :func:`match`.

    Parameters
    ----------
    maps
        [scans, V].
    pattern
        [V] where the disease is. It is divided by its maximum.

    Returns
    -------
    float
        From 0 to 1: the mean over the maps that are not empty.

    Examples
    --------
    >>> import geosurf as gs
    >>> gs.attribution.mass([[3, -1, 0, 0]], [1, 0, 1, 0])
    0.75
    """
    sizes, weights = _sizes(maps, pattern)
    totals = sizes.sum(axis=1)
    return float(np.mean((sizes @ weights)[totals > 0] / totals[totals > 0])) if totals.any() else np.nan


def match(maps: ArrayLike, pattern: ArrayLike) -> float:
    """How well explanations follow a known pattern: its correlation with their mean absolute value.

    Parameters
    ----------
    maps
        [scans, V].
    pattern
        [V] where the disease is.

    Returns
    -------
    float
        From −1 to 1.

    Examples
    --------
    >>> import geosurf as gs
    >>> round(gs.attribution.match([[2, 0, -2, 0]], [1, 0, 1, 0]), 6)
    1.0
    """
    sizes, weights = _sizes(maps, pattern)
    return float(_correlations(sizes.mean(axis=0), weights))


def own_match(maps: ArrayLike, patterns: ArrayLike) -> float:
    """The mean correlation between each scan's signed map and its own change, both [scans, V].

    One row of ``maps`` is shown to everyone.
    """
    return float(_correlations(np.atleast_2d(maps).astype(np.float64), np.asarray(patterns, np.float64)).mean())


def rank_correlations(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.float64]:
    """[scans] Spearman's correlation between two sets of maps [scans, V]; 0 for a constant map."""
    return _correlations(rankdata(first, axis=1), rankdata(second, axis=1))


@dataclass(frozen=True, eq=False)
class Deletion:
    """How an output falls as parts of the surface are replaced, in a map's order and at random.

    Attributes
    ----------
    fractions
        [steps] the share of the parts that is replaced.
    ordered, random
        [scans, steps] the output, with the most relevant parts first and in a random order.

    Examples
    --------
    >>> import numpy as np
    >>> import geosurf as gs
    >>> curves = gs.attribution.Deletion(np.array([0, 0.5, 1]), np.array([[1.0, 0, 0]]), np.array([[1, 0.5, 0]]))
    >>> curves.gain
    0.25
    """

    fractions: NDArray[np.float64]
    ordered: NDArray[np.float64]
    random: NDArray[np.float64]

    @property
    def areas(self) -> NDArray[np.float64]:
        """[scans] the area between the curves: positive where the map's order lowers the output sooner than chance."""
        return np.asarray(np.trapezoid(self.random - self.ordered, self.fractions, axis=1))

    @property
    def gain(self) -> float:
        """The mean area, in units of the mean distance between a scan's output and the baseline's."""
        unit = np.abs(self.random[:, 0] - self.random[:, -1]).mean()
        return float(self.areas.mean() / unit) if unit else np.nan


def soft_patches(layout: TokenLayout) -> sparse.csr_array:
    """[patches, V] the tokens' vertices, blurred by about half a radius. A vertex's shares sum to 1.

    Deleting scattered vertices, or patches with hard edges, leaves steps that no smoothed scan has. A model that reads
    local contrast then answers to those steps, and not to what was deleted.

    Parameters
    ----------
    layout
        A backbone's :class:`~geosurf.TokenLayout`. Tokens on the medial wall are left out.

    Examples
    --------
    >>> import geosurf as gs
    >>> sphere = gs.Icosphere(3)
    >>> gs.attribution.soft_patches(gs.TokenLayout(sphere, sphere.patches(0), width=1)).shape
    (20, 642)
    """
    surface = layout.surface
    ring = averaging((surface.adjacency + sparse.eye_array(surface.n_vertices)) * surface.mask * surface.mask[:, None])
    shares = averaging(layout.shares[layout.on_surface].T > 0)
    for _ in range(min(round(surface.mask.sum() / shares.shape[1] / 6), _MOST_BLURS)):
        shares = ring @ shares
    return sparse.csr_array(shares.T)


def deletion(
    function: Callable[[NDArray[Any]], ArrayLike],
    x: ArrayLike,
    maps: ArrayLike,
    baseline: ArrayLike,
    *,
    parts: sparse.sparray | None = None,
    seed: int = 0,
) -> Deletion:
    """Test a map by taking away what it marks, beside a random order (Samek et al. 2017).

    Parameters
    ----------
    function
        From scans [B, V, C] to one output [B].
    x
        [scans, V, C].
    maps
        [scans, V]. Parts are replaced in the order of their sums in it, with ties in random order.
    baseline
        [V, C] the values that replaced parts take, such as the mean control.
    parts
        [P, V] each part's share of each vertex, as from :func:`soft_patches`. By default each vertex is a part, which
        suits a linear model only.
    seed
        Of the random order.

    Returns
    -------
    Deletion
        Its ``gain`` is above 0 if the map's order lowers the output sooner than chance.

    Examples
    --------
    >>> import numpy as np
    >>> import geosurf as gs
    >>> x = np.random.default_rng(0).exponential(size=(2, 100, 1))
    >>> gs.attribution.deletion(lambda scans: scans.sum(axis=(1, 2)), x, x[..., 0], np.zeros((100, 1))).gain > 0
    True
    """
    scans, relevance, fill = np.asarray(x), np.asarray(maps), np.asarray(baseline)
    if relevance.shape != scans.shape[:2] or fill.shape != scans.shape[1:]:
        shapes = ", ".join(str(list(each.shape)) for each in (scans, relevance, fill))
        raise InputError(f"Deletion needs x [scans, V, C], maps [scans, V] and a baseline [V, C]; got {shapes}.")
    shares = sparse.eye_array(scans.shape[1], format="csr") if parts is None else parts
    random, fractions = np.random.default_rng(seed), np.array(FRACTIONS)
    counts = np.round(fractions * shares.shape[0])

    def curve(scan: NDArray[Any], order: NDArray[np.int64], counts: NDArray[np.float64]) -> NDArray[np.float64]:
        gone = ((np.argsort(order) < counts[:, None]) @ shares).astype(scan.dtype, order="C")[..., None]
        return np.asarray(function(scan + gone * (fill - scan)), dtype=np.float64)

    ordered, shuffled = np.empty((2, len(scans), len(fractions)))
    for row, scan in enumerate(scans):
        order, sums = random.permutation(shares.shape[0]), shares @ relevance[row]
        ordered[row] = shuffled[row] = curve(scan, order, counts)
        # The ends are the scan itself and the baseline, in any order.
        ordered[row, 1:-1] = curve(scan, order[np.argsort(-sums[order], kind="stable")], counts[1:-1])
    return Deletion(fractions, ordered, shuffled)


def _sizes(maps: ArrayLike, pattern: ArrayLike) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    sizes, weights = np.abs(np.atleast_2d(np.asarray(maps, dtype=np.float64))), np.asarray(pattern, dtype=np.float64)
    if weights.shape != sizes.shape[1:]:
        raise InputError(f"The pattern has shape {list(weights.shape)}, but the maps have {sizes.shape[1]:,} vertices.")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise InputError("A pattern is 0 where nothing changes and positive elsewhere, with no missing value.")
    return sizes, weights / weights.max()


def _correlations(first: NDArray[Any], second: NDArray[Any]) -> NDArray[np.float64]:
    first, second = (each - each.mean(axis=-1, keepdims=True) for each in (first, second))
    norms = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
    return (first * second).sum(axis=-1) / np.where(norms > 0, norms, 1)

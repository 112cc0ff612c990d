"""Connected clusters of vertices, and the table that says where each lies and how large it is."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse.csgraph import connected_components

from geosurf.anatomy.regions import atlas_for
from geosurf.mesh.atlas import Atlas
from geosurf.mesh.mesh import Mesh

_LEAST_SHARE = 0.1
"""A region is listed if it holds this share of a cluster's area."""


def find_clusters(selected: NDArray[np.bool_], surface: Mesh) -> NDArray[np.int64]:
    """[V] the number, from 0, of the connected cluster of ``selected`` [V] that each vertex is in; −1 outside."""
    vertices = np.flatnonzero(selected & surface.mask)
    clusters = np.full(surface.n_vertices, -1)
    clusters[vertices] = connected_components(surface.adjacency[vertices][:, vertices], directed=False)[1]
    return clusters


def cluster_table(
    clusters: NDArray[np.int64], values: NDArray[Any], surface: Mesh, atlas: Atlas | None = None
) -> pd.DataFrame:
    """The place and size of each cluster.

    Parameters
    ----------
    clusters
        [V] each vertex's cluster, or −1.
    values
        [V] the map in which they were found. A cluster's peak is where it is farthest from zero.
    surface, atlas
        The mesh, and its regions where they are not its own.

    Returns
    -------
    pandas.DataFrame
        A row for each ``cluster``: its ``piece`` (the hemisphere), the ``region`` that holds most of it, all
        ``regions`` that hold a tenth, its number of ``vertices``, its ``area`` (mm² of white surface on a cortex), the
        ``peak_vertex`` counted within the piece, that vertex's ``x``, ``y`` and ``z`` on the white surface, and the
        ``peak`` and area-weighted ``mean`` of the values.

    Examples
    --------
    >>> import geosurf as gs
    >>> cortex = gs.Cortex(4)
    >>> inside = cortex.atlas.labels == cortex.atlas.names.index("rh_insula")
    >>> cluster_table(find_clusters(inside, cortex), inside * 2.0, cortex).loc[0, ["piece", "region"]].tolist()
    ['rh', 'rh_insula']
    """
    members = np.flatnonzero(clusters >= 0)
    members = members[np.lexsort([-np.abs(values[members]), clusters[members]])]
    numbers, first, cluster, counts = np.unique(
        clusters[members], return_index=True, return_inverse=True, return_counts=True
    )
    areas, peaks = surface.vertex_areas[members], members[first]
    totals = np.bincount(cluster, areas)
    starts = np.array([run.start for run in surface.pieces.values()])
    piece = np.searchsorted(starts, peaks, side="right") - 1
    regions: list[list[str]] = [[] for _ in numbers]
    if atlas or surface.atlas:
        atlas = atlas_for(surface, atlas)
        shares = pd.Series(areas / totals[cluster]).groupby([cluster, atlas.labels[members]]).sum()
        for (row, label), share in shares.sort_values(ascending=False, kind="stable").items():
            if label >= 0 and (share >= _LEAST_SHARE or not regions[row]):
                regions[row].append(atlas.names[label])
    return pd.DataFrame(
        {
            "cluster": numbers,
            "piece": np.array(list(surface.pieces), dtype=object)[piece],
            "region": pd.array([names[0] if names else "" for names in regions], dtype=object),
            "regions": pd.array([", ".join(names) for names in regions], dtype=object),
            "vertices": counts,
            "area": totals,
            "peak_vertex": peaks - starts[piece],
            **dict(zip("xyz", surface.geometry("white").vertices[peaks].T, strict=True)),
            "peak": values[peaks],
            "mean": np.bincount(cluster, areas * values[members]) / totals,
        }
    )

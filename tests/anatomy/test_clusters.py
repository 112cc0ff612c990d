import networkx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import geosurf as gs
from geosurf.anatomy.clusters import cluster_table, find_clusters

CORTEX = gs.Cortex(3)


@settings(max_examples=15, deadline=None)
@given(seed=st.integers(0, 99), share=st.floats(0, 1))
def test_clusters_are_the_connected_components_and_the_table_describes_each(seed, share):
    random = np.random.default_rng(seed)
    selected, values = random.random(CORTEX.n_vertices) < share, random.normal(size=CORTEX.n_vertices)
    clusters = find_clusters(selected, CORTEX)
    graph = networkx.Graph(CORTEX.edges.tolist()).subgraph(np.flatnonzero(selected & CORTEX.mask).tolist())
    table = cluster_table(clusters, values, CORTEX).set_index("cluster")
    assert len(table) == networkx.number_connected_components(graph)
    for members in map(sorted, networkx.connected_components(graph)):
        row, areas = table.loc[clusters[members[0]]], CORTEX.vertex_areas[members]
        peak = members[np.abs(values[members]).argmax()]
        assert (row.vertices, row.peak) == (len(members), values[peak])
        assert (row.piece, row.peak_vertex) == (("lh", "rh")[peak // 642], peak % 642)
        assert (row.area, row["mean"]) == pytest.approx((areas.sum(), np.average(values[members], weights=areas)))
        assert row.region == CORTEX.atlas.names[np.bincount(CORTEX.atlas.labels[members], areas).argmax()]


def test_a_mesh_without_regions_gives_places_by_coordinates():
    mesh = gs.Icosphere(2)
    table = cluster_table(find_clusters(np.abs(mesh.vertices[:, 2]) > 0.8, mesh), mesh.vertices[:, 2], mesh)
    assert table[["z", "peak", "region"]].to_numpy().tolist() == [[1, 1, ""], [-1, -1, ""]]

"""Which patches lie around which."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from geosurf.mesh.icosphere import Icosphere
from geosurf.mesh.mesh import Mesh


def membership(patches: NDArray[np.int64], n_vertices: int) -> sparse.csr_array:
    """[N, V] 1 where a patch has a vertex, for a table [N, M] that may be padded with −1."""
    vertices, starts = patches[patches >= 0], np.r_[0, (patches >= 0).sum(axis=1).cumsum()]
    return sparse.csr_array((np.ones(len(vertices), np.float32), vertices, starts), (len(patches), n_vertices))


def touching(members: sparse.csr_array, surface: Mesh) -> sparse.csr_array:
    """[N, N] 1 for each patch itself and for its ring.

    An icosphere's patches share the vertices on their borders. On other meshes, an edge leads across the border.
    """
    reach = members if isinstance(surface.part, Icosphere) else members + members @ surface.adjacency
    return ((reach @ members.T) > 0).astype(np.float32)


def averaging(matrix: sparse.sparray) -> sparse.csr_array:
    """``matrix`` with each row that is not empty scaled to sum to 1."""
    return sparse.csr_array(sparse.diags_array(1 / matrix.sum(axis=1).clip(1e-30)) @ matrix)

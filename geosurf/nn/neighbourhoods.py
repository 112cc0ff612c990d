"""Which patches lie around which."""

import numpy as np
from scipy import sparse

from geosurf.mesh.icosphere import Icosphere
from geosurf.mesh.mesh import Mesh


def touching(members: sparse.csr_array, surface: Mesh) -> sparse.csr_array:
    """[N, N] 1 for each patch itself and for its ring.

    An icosphere's patches share the vertices on their borders. On other meshes, an edge leads across the border.
    """
    reach = members if isinstance(surface.part, Icosphere) else members + members @ surface.adjacency
    return ((reach @ members.T) > 0).astype(np.float32)

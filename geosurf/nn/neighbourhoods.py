"""Which patches lie around which."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse


def membership(patches: NDArray[np.int64], n_vertices: int) -> sparse.csr_array:
    """[N, V] 1 where a patch has a vertex."""
    starts = np.arange(0, patches.size + 1, patches.shape[1])
    return sparse.csr_array((np.ones(patches.size, np.float32), patches.flatten(), starts), (len(patches), n_vertices))


def touching(members: sparse.csr_array) -> sparse.csr_array:
    """[N, N] 1 for each patch itself and for its ring: the patches with which it shares a vertex."""
    return ((members @ members.T) > 0).astype(np.float32)


def averaging(matrix: sparse.sparray) -> sparse.csr_array:
    """``matrix`` with each row that is not empty scaled to sum to 1."""
    return sparse.csr_array(sparse.diags_array(1 / matrix.sum(axis=1).clip(1e-30)) @ matrix)

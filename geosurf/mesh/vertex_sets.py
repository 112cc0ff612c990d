"""Sets of vertices, such as rings or patches: as the rows of a table padded with −1, or of a sparse matrix."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse


def padded(values: NDArray[np.integer], lengths: NDArray[np.integer]) -> NDArray[np.int64]:
    """Consecutive runs of ``values`` as the rows of a table, padded with −1."""
    filled = np.arange(lengths.max()) < lengths[:, None]
    table = np.full(filled.shape, -1)
    table[filled] = values
    return table


def padded_columns(matrix: sparse.sparray) -> NDArray[np.int64]:
    """The columns of each row's entries, as a table padded with −1."""
    rows = sparse.csr_array(matrix)
    return padded(rows.indices, np.diff(rows.indptr))


def membership(table: NDArray[np.int64], n_vertices: int) -> sparse.csr_array:
    """[N, V] 1 where a row of ``table`` [N, M], which may be padded with −1, has a vertex."""
    vertices, starts = table[table >= 0], np.r_[0, (table >= 0).sum(axis=1).cumsum()]
    return sparse.csr_array((np.ones(len(vertices), np.float32), vertices, starts), (len(table), n_vertices))


def averaging(matrix: sparse.sparray) -> sparse.csr_array:
    """``matrix`` with each row that is not empty scaled to sum to 1."""
    return sparse.csr_array(sparse.diags_array(1 / matrix.sum(axis=1).clip(1e-30)) @ matrix)


def on_every_part(table: NDArray[np.int64], n_vertices: int, n_parts: int) -> NDArray[np.int64]:
    """[n_parts · N, M] a padded ``table`` [N, M] of one part's ``n_vertices``, repeated for each part in turn."""
    return np.vstack([np.where(table < 0, -1, table + part * n_vertices) for part in range(n_parts)])

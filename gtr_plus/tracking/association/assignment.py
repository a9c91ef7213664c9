"""One-to-one matching by the Hungarian method."""

import numpy as np

MAX_DENSE_CELLS = 200 * 200  # above it, the sparse solver is faster and its memory is linear


def match_matrix(scores: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray]:
    """Rows and columns of the one-to-one matching with the largest sum of scores over threshold."""
    from scipy.optimize import linear_sum_assignment  # slow to import, and rivals are rare

    gains = np.maximum(scores - threshold, 0)
    rows, columns = linear_sum_assignment(gains, maximize=True)
    kept = gains[rows, columns] > 0
    return rows[kept], columns[kept]


def match_pairs(
    rows: np.ndarray, columns: np.ndarray, scores: np.ndarray, threshold: float
) -> np.ndarray:
    """`match_matrix` for a list of pairs; returns the indices of those chosen.

    Most pairs have no rival, so the Hungarian method sees a small matrix even in a crowd.
    """
    good = (scores > threshold).nonzero()[0]
    rows, columns = rows[good], columns[good]
    rivalled = (np.bincount(rows)[rows] > 1) | (np.bincount(columns)[columns] > 1)
    if not rivalled.any():
        return good
    rows, columns = _compact_indices(rows[rivalled]), _compact_indices(columns[rivalled])
    shape = rows.max() + 1, columns.max() + 1
    if shape[0] * shape[1] > MAX_DENSE_CELLS:
        contested = good[rivalled]
        matched = _match_sparse(rows, columns, scores[contested] - threshold, shape)
        return np.concatenate([good[~rivalled], contested[matched]])
    index = np.full(shape, -1)
    index[rows, columns] = good[rivalled]
    chosen = index[match_matrix(np.where(index >= 0, scores[index], threshold), threshold)]
    return np.concatenate([good[~rivalled], chosen])


def _compact_indices(indices: np.ndarray) -> np.ndarray:
    """Return each index's rank among the distinct ones, without the sort of `np.unique`."""
    return (np.bincount(indices) > 0).cumsum()[indices] - 1


def _match_sparse(
    rows: np.ndarray, columns: np.ndarray, gains: np.ndarray, shape: tuple[int, int]
) -> np.ndarray:
    """Return a mask of the pairs in the matching with the largest sum of positive `gains`."""
    from scipy.sparse import csr_array, eye_array, hstack
    from scipy.sparse.csgraph import min_weight_full_bipartite_matching

    # Each row has an extra column that stands for no match. The solver takes 0 for no edge, and
    # integer weights keep it from cycling on differences that are below rounding.
    weights = 1 + np.ceil(gains.astype(float) / gains.max() * 1e6)
    graph = hstack([csr_array((weights, (rows, columns)), shape), eye_array(shape[0])], "csr")
    return min_weight_full_bipartite_matching(graph, maximize=True)[1][rows] == columns

"""An orthonormal basis of the value functions that linear features can represent.

Features may be dependent, nearly dependent or badly scaled, and the weights of the states may span
hundreds of orders of magnitude. The basis is built by block Gram-Schmidt: each pass accepts the
columns for which a pivoted Cholesky factorization is accurate. Unlike an SVD or a Householder QR
factorization, this never mixes features whose supports are disjoint, so a rarely visited state with
its own feature keeps its relative accuracy.
"""

from typing import NamedTuple

import numpy as np
lazy from scipy.linalg import solve_triangular
lazy from scipy.linalg.lapack import dpstrf

from mdp_gym.utils.type_aliases import Floats

# A combination of features that cancels to this fraction of its terms is rounding error.
_DEPENDENCE_TOLERANCE = 1e-11
# The same without the weights, where the error of the combination's coefficients also counts.
_UNWEIGHTED_DEPENDENCE_TOLERANCE = 1e-8
# The smallest Cholesky pivot of a pass. Its columns are orthonormal to about EPS / this.
_MIN_PIVOT = 1e-6


class FeatureBasis(NamedTuple):
    """The basis, with `K` features of rank `R` on the states of positive weight.

    Attributes:
        vectors: The `(S, R)` basis, which is orthonormal under the weights of the states.
        transform: The `(K, R)` combinations of features that equal `vectors` on those states.
        null_space: An orthonormal basis of the combinations that are 0 on those states.
        is_complete: False if a combination is in `null_space` only because the states where it is
            not 0 have too little weight for float64.
    """

    vectors: Floats
    transform: Floats
    null_space: Floats
    is_complete: bool

    def to_feature_weights(self, coordinates: Floats) -> Floats:
        """Return the feature weights of minimum norm for the value function with `coordinates`."""
        weights = self.transform @ coordinates
        return weights - self.null_space @ (self.null_space.T @ weights)


def build_feature_basis(features: Floats, state_weights: Floats) -> FeatureBasis:
    """Return the basis of the `(S, K)` `features` under the nonnegative `state_weights`."""
    is_visited = state_weights > 0
    visited_features = features[is_visited]
    max_entries = np.abs(visited_features).max(axis=0, initial=0)
    scales = np.where(max_entries > 0, max_entries, 1.0)
    visited_features /= scales
    transform, null_vectors = _orthonormalize_columns(
        visited_features * np.sqrt(state_weights[is_visited, None])
    )
    remainders = np.abs(visited_features @ null_vectors).max(axis=0, initial=0)
    max_remainders = _UNWEIGHTED_DEPENDENCE_TOLERANCE * np.abs(null_vectors).sum(axis=0)
    transform /= scales[:, None]
    null_space, _ = np.linalg.qr(null_vectors / scales[:, None])
    vectors = features @ transform
    # The other states have the values of the minimum norm weights.
    vectors[~is_visited] -= features[~is_visited] @ null_space @ (null_space.T @ transform)
    return FeatureBasis(vectors, transform, null_space, bool((remainders <= max_remainders).all()))


def _orthonormalize_columns(matrix: Floats) -> tuple[Floats, Floats]:
    """Return the combinations of the columns that are orthonormal, and those that are 0."""
    gram = matrix.T @ matrix
    column_norms = np.sqrt(gram.diagonal())
    pending = np.eye(len(gram))
    accepted = null_vectors = pending[:, :0]
    while True:
        norms = np.sqrt(gram.diagonal())
        is_null = norms <= _DEPENDENCE_TOLERANCE * (column_norms @ np.abs(pending))
        null_vectors = np.hstack([null_vectors, pending[:, is_null]])
        if is_null.all():
            return accepted, null_vectors
        norms = norms[~is_null]
        correlations = gram[np.ix_(~is_null, ~is_null)] / norms / norms[:, None]
        factor, pivots, rank, _ = dpstrf(correlations, tol=_MIN_PIVOT)
        pending = (pending[:, ~is_null] / norms)[:, pivots - 1]
        block = solve_triangular(factor[:rank, :rank], pending[:, :rank].T, trans="T").T
        accepted = np.hstack([accepted, block])
        pending = pending[:, rank:]
        if not pending.size:
            return accepted, null_vectors
        basis = matrix @ accepted
        for _ in range(2):  # the second projection removes the rounding error of the first
            pending -= accepted @ (basis.T @ (matrix @ pending))
        columns = matrix @ pending
        gram = columns.T @ columns

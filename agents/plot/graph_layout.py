"""Node positions for a transition graph, by stress minimization."""

import numpy as np
from scipy.optimize import minimize
from scipy.sparse.csgraph import shortest_path

from mdp_gym.utils.type_aliases import Floats

from .subgraph import Edge, Subgraph

# Target edge lengths, in layout units.
_ACTION_EDGE_LENGTH = 0.95
_OUTCOME_EDGE_LENGTH = 1.15
_STATE_EDGE_LENGTH = 1.3
# Two nodes that are closer than this distance incur a quadratic penalty of this weight.
_MIN_NODE_DISTANCE = 0.8
_OVERLAP_WEIGHT = 5
_RESTART_COUNT = 12  # the stress has local minima


def compute_layout(graph: Subgraph) -> Floats:
    """Compute an `(x, y)` position for each node of `graph`.

    Euclidean distances approximate shortest-path distances, with edges of length about 1. The
    principal axis is horizontal, and the first node is in the left half.
    """
    node_count = len(graph.nodes)
    if node_count == 1:
        return np.zeros((1, 2))
    target_distances = _compute_target_distances(graph)
    identity = np.eye(node_count)  # added to distances to avoid dividing by 0 on the diagonal
    weights = (1 - identity) / (target_distances + identity) ** 2

    def compute_stress_and_gradient(coordinates: Floats) -> tuple[float, Floats]:
        displacements = coordinates.reshape(-1, 1, 2) - coordinates.reshape(1, -1, 2)
        distances = np.linalg.norm(displacements, axis=2) + identity
        errors = distances - target_distances
        overlaps = np.minimum(distances - _MIN_NODE_DISTANCE, 0)
        stress = (weights * errors**2 + _OVERLAP_WEIGHT * overlaps**2).sum() / 4
        coefficients = (weights * errors + _OVERLAP_WEIGHT * overlaps) / distances
        return stress, (coefficients[..., None] * displacements).sum(axis=1).ravel()

    initial_points = np.random.default_rng(0).normal(size=(_RESTART_COUNT, 2 * node_count))
    results = (
        minimize(compute_stress_and_gradient, initial_point, jac=True, method="L-BFGS-B")
        for initial_point in initial_points
    )
    positions = min(results, key=lambda result: result.fun).x.reshape(-1, 2)
    positions -= positions.mean(axis=0)
    positions = positions @ np.linalg.svd(positions, full_matrices=False).Vh.T
    if positions[0, 0] > 0:
        positions[:, 0] *= -1
    return np.asarray(positions)


def _compute_target_distances(graph: Subgraph) -> Floats:
    """Compute undirected shortest-path distances, made finite between disconnected components."""
    node_indices = {node: index for index, node in enumerate(graph.nodes)}
    lengths = np.zeros((len(graph.nodes), len(graph.nodes)))
    for edge in graph.edges:
        lengths[node_indices[edge.source], node_indices[edge.target]] = _get_edge_length(edge)
    distances = shortest_path(lengths, directed=False)
    distances[np.isinf(distances)] = distances[np.isfinite(distances)].max() + 1
    return np.asarray(distances)


def _get_edge_length(edge: Edge) -> float:
    if edge.source.is_chance_node:
        return _OUTCOME_EDGE_LENGTH
    return _ACTION_EDGE_LENGTH if edge.target.is_chance_node else _STATE_EDGE_LENGTH

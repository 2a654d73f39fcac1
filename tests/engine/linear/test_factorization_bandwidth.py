"""The bandwidth test separates the graphs that are cheap to eliminate from the others."""

import numpy as np
from families import make_garnet, make_grid

from mdp_agents.engine.core.sparse_mdp import build_sparse_mdp
from mdp_agents.engine.graph.components import find_components
from mdp_agents.engine.linear.factorization import has_small_bandwidth


def test_lattice_has_small_bandwidth_in_any_state_order():
    mdp = build_sparse_mdp(make_grid(110, 1.0).build_model(), 1.0)
    components = find_components(mdp)
    shuffled_position = np.random.default_rng(0).permutation(components.position)
    assert has_small_bandwidth(mdp, components._replace(position=shuffled_position))


def test_random_graph_has_large_bandwidth():
    mdp = build_sparse_mdp(make_garnet(5000, 0.9).build_model(), 0.9)
    assert not has_small_bandwidth(mdp, find_components(mdp))

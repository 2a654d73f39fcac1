"""Verified SuperLU solves, against GTH elimination."""

import numpy as np
import pytest
from dense_chains import make_slippery_grid

import mdp_agents
import mdp_gym
from mdp_agents.engine.graph.components import find_components
from mdp_agents.engine.linear.factorization import factorize_chain
from mdp_agents.engine.linear.superlu import factorize_banded_chain
from mdp_agents.policies.induced_chain import build_induced_chain
from mdp_agents.task import resolve_task


def build_chain(model, table):
    chain = build_induced_chain(resolve_task(model), mdp_agents.TabularPolicy(table))
    return chain, find_components(chain)


@pytest.mark.parametrize("discount", [0.1, 0.99, 1])
@pytest.mark.parametrize("method", ["solve", "solve_transposed"])
def test_each_entry_matches_elimination(discount, method):
    chain, components = build_chain(make_slippery_grid(12, discount), np.full((144, 4), 0.25))
    right_side = np.eye(chain.num_states)[0]
    expected = getattr(factorize_chain(chain, components), method)(right_side)
    actual = getattr(factorize_banded_chain(chain, components), method)(right_side)
    assert actual == pytest.approx(expected, rel=1e-10, abs=0)


@pytest.mark.parametrize("exit_probability", [1e-12, 1e-20])
def test_rare_termination_is_rejected(exit_probability):
    rows = [(0, 0, 1, 1, 0), (1, 0, 0, 1 - exit_probability, 0), (1, 0, 2, exit_probability, 0)]
    model = mdp_gym.from_transitions(rows, start=0, ends=[2])
    assert factorize_banded_chain(*build_chain(model, [0] * 3)) is None

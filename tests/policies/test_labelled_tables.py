"""Policies that are given as labelled tables."""

import numpy as np
import pandas as pd
import pytest

import mdp_agents
import mdp_gym


def test_columns_named_state_are_transposed():
    model = mdp_gym.from_matrices([np.eye(2)] * 2, [[0, 1], [0, 0]], action_axis=0, discount=0.5)
    probabilities = np.array([[0.25, 0.75], [0.5, 0.5]])
    table = pd.DataFrame(probabilities.T).rename_axis(columns="state")
    assert mdp_agents.score(model, table).value == pytest.approx(1.5)

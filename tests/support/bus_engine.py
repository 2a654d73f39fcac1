"""The bus engine replacement problem, with the estimates for one group from Rust (1987)."""

import numpy as np


def build_bus_engine_matrices():
    """Return the transitions and the rewards, by state and action. Action 1 replaces the engine."""
    state_count = 90
    replacement_cost = 10.075
    maintenance_cost = 2.293e-3
    states = np.arange(state_count)
    transitions = np.zeros((state_count, 2, state_count))
    for increment, probability in enumerate([0.3919, 0.5953, 0.0128]):
        transitions[states, 0, np.minimum(states + increment, state_count - 1)] += probability
        transitions[:, 1, increment] += probability
    rewards = np.column_stack([-maintenance_cost * states, np.full(state_count, -replacement_cost)])
    return transitions, rewards

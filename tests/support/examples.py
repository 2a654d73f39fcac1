"""Small models and accessors that several test modules share."""

from pathlib import Path

import numpy as np

import mdp_gym

PROJECT_ROOT = Path(__file__).parents[2]
DATA_DIRECTORY = PROJECT_ROOT / "tests" / "data"


def build_model(*rows, discount=1.0):
    """Build a model that starts in the state of the first row and terminates in "end"."""
    return mdp_gym.from_transitions(rows, start=rows[0][0], ends=["end"], discount=discount)


def get_state_value(solution, state):
    """Return the value of the state with the label `state`."""
    return solution.values[solution.model.observation_of(state)]


def get_action_label(solution, state):
    """Return the label of the policy's action in the state with the label `state`."""
    return solution.model.actions[solution.policy(solution.model.observation_of(state))]


def build_branching_model():
    """Build a model with two start states and with state-dependent action sets."""
    rows = [
        ("a", "left", "b", 0.5, 1),
        ("a", "left", "a", 0.25, -1),
        ("a", "left", "end", 0.25, 0),
        ("a", "right", "end", 1.0, 2),
        ("b", "right", "a", 0.5, -1),
        ("b", "right", "end", 0.5, 3),
        ("b", "jump", "end", 1.0, 5),
    ]
    return mdp_gym.from_transitions(rows, start={"a": 0.75, "b": 0.25}, ends=["end"])


def build_dense_model(size=200):
    """Build a chain in which every nonterminal state has `size` outcomes of unequal probability.

    The reward of an outcome is the index of its next state.
    """
    states, next_states = np.mgrid[: size - 1, :size].reshape(2, -1)
    actions = np.zeros_like(states)
    probabilities = (next_states + 1) / (size * (size + 1) / 2)
    return mdp_gym.from_arrays(
        states, actions, next_states, probabilities, reward=next_states, start=0, ends=[size - 1]
    )


def get_model_contents(model):
    """Return all data that defines `model`, in a form that supports comparison with `==`."""
    outcomes = {
        (state, action): model.outcomes(state, action)
        for state in range(model.num_states)
        for action in model.available(state)
    }
    labels = (repr(tuple(model.states)), repr(tuple(model.actions)))
    return labels, model.start.tolist(), model.ends.tolist(), model.discount, outcomes

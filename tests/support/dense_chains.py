"""Random dense problems and slippery grids, with the matrices that numpy oracles need."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import softmax

import mdp_gym


class DenseProblem(NamedTuple):
    """A model whose last state is terminal, its arrays, and a softmax policy."""

    model: mdp_gym.Model
    transitions: np.ndarray  # by state, action and next state; 0 from the terminal state
    rewards: np.ndarray
    logits: np.ndarray

    @property
    def policy(self):
        return softmax(self.logits, axis=1)

    def compute_chain(self, policy):
        """Return the transition matrix and the mean rewards of `policy`."""
        return np.einsum("sa,sat->st", policy, self.transitions), (policy * self.rewards).sum(1)


def make_dense_problem(seed, discount, state_count=6, reward_scale=1.0):
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.full(state_count, 0.6), (state_count, 3))
    rewards = reward_scale * rng.normal(size=(state_count, 3))
    logits = rng.normal(size=(state_count, 3))
    logits[1, 0] = -np.inf
    model = mdp_gym.from_matrices(
        transitions,
        np.where(np.isfinite(logits), rewards, -np.inf),
        action_axis=1,
        start=np.r_[0.25, 0.75, np.zeros(state_count - 2)],
        ends=[state_count - 1],
        discount=discount,
    )
    transitions[-1] = rewards[-1] = 0
    return DenseProblem(model, transitions, rewards, logits)


def make_slippery_grid(side, discount, rewards=None):
    """Return a grid whose last cell is terminal. `rewards` is by state, and defaults to costs."""
    states = np.arange(side * side - 1)
    if rewards is None:
        rewards = -np.random.default_rng(0).uniform(1, 3, len(states))
    rows, columns = np.divmod(states, side)
    neighbors = [
        np.clip(rows + down, 0, side - 1) * side + np.clip(columns + right, 0, side - 1)
        for down, right in ((0, 1), (1, 0), (0, -1), (-1, 0))
    ]
    blocks = [
        np.broadcast_arrays(states, action, neighbors[(action + turn) % 4], probability, rewards)
        for action in range(4)
        for turn, probability in ((0, 0.75), (1, 0.125), (3, 0.125))
    ]
    arrays = map(np.concatenate, zip(*blocks, strict=True))
    return mdp_gym.from_arrays(*arrays, start=0, ends=[len(states)], discount=discount)


def build_sparse_system(model, policy):
    """Return `I - discount * P` and the mean rewards for an `(S, A)` policy."""
    choice_states = np.repeat(np.arange(model.num_states), np.diff(model.choice_offsets))
    choices = np.repeat(np.arange(len(choice_states)), np.diff(model.outcome_offsets))
    states = choice_states[choices]
    weights = model.prob * policy[states, model.choice_action[choices]]
    shape = (model.num_states, model.num_states)
    matrix = sparse.csc_array((weights * ~model.terminated, (states, model.next_state)), shape)
    rewards = np.bincount(states, weights * model.reward, model.num_states)
    return (sparse.eye_array(model.num_states) - model.discount * matrix).tocsc(), rewards

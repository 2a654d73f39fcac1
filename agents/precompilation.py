"""Compile every kernel ahead of time, by solving small problems that cover all strategies."""

from collections.abc import Sequence

import numpy as np
from gymnasium.wrappers import TimeLimit

from mdp_gym import MDPEnv, Model, from_arrays

from .criteria.return_distribution import return_distribution
from .criteria.soft_optimum import soft_optimum
from .engine.jit.kernel import compile_eagerly
from .learning.curves import learning_curve
from .learning.episodic_learners import UCBVI
from .learning.learners import QLearning
from .learning.linear_learners import Reinforce
from .planning.average_reward import average_reward
from .planning.occupancy import occupancy
from .planning.planners import solve
from .planning.scoring import score
from .policies.factories import random_policy
from .references.episode_collection import collect_episodes
from .references.policy_gradient import compute_policy_gradient
from .simulation.monte_carlo import monte_carlo_evaluation

type _Row = tuple[int, int, int, float, float]  # state, action, next state, probability, reward


def precompile() -> None:
    """Compile every numerical kernel, or load it from the disk cache.

    Kernels are otherwise compiled on demand, when a problem is large enough to need them. Call this
    to move that delay into the build of a container image, the startup of a worker, or the setup
    of a benchmark. It takes about two minutes with an empty cache, and a few seconds afterwards.

    The cache is stored beside the installed package or, if that is read-only, in the user's cache
    directory. The environment variable `NUMBA_CACHE_DIR` overrides both.

    Raises:
        ImportError: The installed version of numba is not supported.
    """
    with compile_eagerly():
        _run_episodic_problems()
        _run_end_component_problems()
        _run_large_problem()


def _run_episodic_problems() -> None:
    ladder = _build_ladder(3, reset_probability=0.5)
    policy = random_policy(ladder)
    solve(_build_ladder(3, reset_probability=0.0))
    solve(ladder, horizon=2)
    score(ladder, policy, horizon=2)
    score(ladder, policy)
    compute_policy_gradient(ladder, policy, horizon=2)
    collect_episodes(ladder, policy, 1)
    occupancy(ladder, policy)
    occupancy(ladder, policy, horizon=2)
    monte_carlo_evaluation(TimeLimit(MDPEnv(ladder), 2), policy, 1)
    learning_curve(ladder, QLearning, 1, seeds=1)
    UCBVI(MDPEnv(ladder)).get_action(0)
    reinforce = Reinforce(MDPEnv(ladder))
    reinforce.incorporate_feedback(0, reinforce.get_action(0), 0.0, 1, False)
    reinforce.end_episode()
    soft_optimum(ladder, 1.0)
    coin_rows = [(0, 0, 0, 0.5, 1.0), (0, 0, 0, 0.499, 0.5), (0, 0, 1, 0.001, 0.0)]
    coin = _build_model(coin_rows, terminal_state=1)
    return_distribution(coin, [0, 0])  # level sweep
    return_distribution(coin, [0, 0], discount=0.9999)  # Fourier inversion
    return_distribution(coin, [0, 0], discount=0.9, horizon=30)  # histograms
    solve(_build_ladder(40, reset_probability=0.9))  # termination is a rare event


def _run_end_component_problems() -> None:
    # States 0 and 1 form a zero-reward end component. State 2 may enter state 3, of value -inf.
    end_component_rows = [
        (0, 0, 1, 1.0, 0.0),
        (1, 0, 0, 1.0, 0.0),
        (1, 1, 2, 0.5, 0.0),
        (1, 1, 0, 0.5, 0.0),
        (2, 0, 3, 0.5, 1.0),
        (2, 0, 4, 0.5, 1.0),
        (2, 1, 4, 1.0, 1.0),
        (3, 0, 3, 1.0, -1.0),
    ]
    model = _build_model(end_component_rows, terminal_state=4)
    solve(model)
    average_reward(model)
    # Both actions of state 0 are optimal, and neither terminates almost surely.
    tied_rows = [
        (0, 0, 1, 0.5, 0.0),
        (0, 0, 2, 0.5, 1.0),
        (0, 1, 1, 0.5, 0.0),
        (0, 1, 2, 0.5, 1.0),
        (1, 0, 1, 1.0, 0.0),
    ]
    solve(_build_model(tied_rows, terminal_state=2))


def _run_large_problem() -> None:
    """Solve a random chain that is large enough for span iteration and the iterative solver."""
    state_count = 2000
    outcomes_per_state = 12
    states = np.arange(state_count).repeat(outcomes_per_state)
    actions = np.zeros_like(states)
    next_states = np.random.default_rng(0).integers(state_count, size=len(states))
    probabilities = np.full(len(states), 1 / outcomes_per_state)
    rewards = 1 + states % 2
    model = from_arrays(states, actions, next_states, probabilities, rewards, start=0, discount=0.9)
    policy = solve(model).policy
    occupancy(model, policy)
    score(model, policy)


def _build_ladder(length: int, reset_probability: float) -> Model:
    """Build a path in which two identical actions either advance one state or reset to state 0."""
    rows = []
    for state in range(length):
        for action in range(2):
            rows.append((state, action, state + 1, 1 - reset_probability, -1.0 - state))
            rows.append((state, action, 0, reset_probability, -2.0))
    return _build_model(rows, terminal_state=length)


def _build_model(rows: Sequence[_Row], terminal_state: int) -> Model:
    return from_arrays(*zip(*rows, strict=True), start=0, ends=[terminal_state])

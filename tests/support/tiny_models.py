"""Seeded random models that are small enough for `fraction_oracle`."""

import random
from fractions import Fraction

import numpy as np

import mdp_gym

# All numbers are dyadic rationals, so that float64 represents them exactly.
DISTRIBUTIONS = [(1,)] * 3 + [(0.5, 0.5), (0.25, 0.75), (2**-12, 1 - 2**-12), (0.125, 0.375, 0.5)]
REWARD_SETS = [
    (-2, -1, 0, 1, 2),
    (-1, 0, 0, 0),
    (-3, -2, -1, 0, 0, 1),
    (0,),
    (-1, -(2**30), 2**-30),
]
DISCOUNTS = [1.0] * 8 + [0.0, 0.5, 1 - 2**-20]


def sample_model(seed):
    """Return a random MDP, both as the oracle's `transitions` and as a `Model`."""
    rng = random.Random(seed)
    terminal_state = rng.randint(1, 4)
    reward_set = rng.choice(REWARD_SETS)

    def sample_outcome(probability):
        next_state = rng.randrange(terminal_state + 1)
        reward = rng.randint(-2, 2) if next_state == terminal_state else rng.choice(reward_set)
        return Fraction(probability), next_state, Fraction(reward)

    return _sample_transitions(rng, terminal_state, sample_outcome, DISCOUNTS)


def sample_reachability_model(seed):
    """Return the same for an undiscounted MDP whose only rewards are for termination."""
    rng = random.Random(seed)
    terminal_state = rng.randint(2, 4)
    reward_set = rng.choice([(0, 1), (0, 1), (-1, 0), (-1, 0, 3), (1,), (2**-40, 1)])

    def sample_outcome(probability):
        next_state = rng.randrange(terminal_state + 1)
        reward = rng.choice(reward_set) if next_state == terminal_state else 0
        return Fraction(probability), next_state, Fraction(reward)

    return _sample_transitions(rng, terminal_state, sample_outcome, [1.0])


def _sample_transitions(rng, terminal_state, sample_outcome, discounts):
    transitions = {
        state: {
            action: list(map(sample_outcome, rng.choice(DISTRIBUTIONS)))
            for action in rng.sample(range(3), rng.randint(1, 3))
        }
        for state in range(terminal_state)
    }
    rows = [
        (state, action, next_state, probability, reward)
        for state, actions in transitions.items()
        for action, outcomes in actions.items()
        for probability, next_state, reward in outcomes
    ]
    model = mdp_gym.from_arrays(
        *zip(*rows, strict=True), start=0, ends=[terminal_state], discount=rng.choice(discounts)
    )
    return transitions, model


def build_induced_chain(transitions, get_weight):
    """Return the chain that mixes each state's actions by `get_weight(state, action)`."""
    return {
        state: [
            (weight * probability, next_state, reward)
            for action, outcomes in actions.items()
            if (weight := get_weight(state, action))
            for probability, next_state, reward in outcomes
        ]
        for state, actions in transitions.items()
    }


def sample_policy(seed, transitions, model):
    """Return a random stochastic policy as an `(S, A)` array, and its chain."""
    rng = random.Random(seed)
    policy = np.zeros(model.action_mask.shape)
    for state, actions in transitions.items():
        for probability in rng.choice(DISTRIBUTIONS):
            policy[state, rng.choice(list(actions))] += probability
    chain = build_induced_chain(transitions, lambda state, action: Fraction(policy[state, action]))
    return policy, chain

"""Common mistakes in the use of the API get an error that names the fix."""

import numpy as np
import pytest

import mdp_agents
import mdp_gym

TRAM = mdp_gym.FlakyTramMDP()


def step_with_label():
    env = mdp_gym.FlakyTramEnv()
    env.reset()
    env.step("tram")


def build_from_scalar_step():
    mdp_gym.from_function(
        lambda state, action, event: (max(state.x - 1, 0), 1, 0),
        states={"x": range(3)},
        actions=[0],
        events=[0],
        start=0,
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mdp_agents.solve(mdp_gym.FlakyTramMDP), r"instance, such as FlakyTramMDP\(\)"),
        (lambda: mdp_agents.solve("FlakyTram-v0"), "gymnasium.make"),
        (lambda: mdp_agents.score(mdp_agents.always_walk, TRAM), "problem first"),
        (lambda: TRAM.model.with_measures(c=lambda s, a: 1), "state, action, next_state"),
        (lambda: mdp_gym.from_matrices(np.ones((2, 3, 4)), [0], action_axis=0), r"got \(2, 3, 4\)"),
        (lambda: mdp_gym.from_matrices([np.eye(2)], {0: 1}, action_axis=0), "no value for state 1"),
        (
            lambda: mdp_gym.from_transitions([("a", "x", "a", 1, 1)], start="A"),
            "start.*rename one$",
        ),
        (step_with_label, "the index of 'tram' is 1"),
        (build_from_scalar_step, "np.maximum"),
    ],
)
def test_error_names_the_fix(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()

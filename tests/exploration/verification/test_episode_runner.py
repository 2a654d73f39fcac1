"""Verification detects a defect that is injected into the search.

Each `break_*` function patches one component, and returns an env whose model is then wrong.
"""

import gymnasium as gym
import pytest
from custom_envs import CallbackEnv, make_one_step_env

from mdp_gym import ModelError, explore
from mdp_gym.exploration import clocks, model_extraction
from mdp_gym.exploration.randomness import loop_instrumentation, path_enumeration, symbolic_uniform
from mdp_gym.exploration.state import mutation_detection


def make_corridor_env():
    """Return an env with a switch at the end of a corridor, which random actions do not reach."""

    def handle_reset(env):
        env.position = 0
        env.switch[0] = 0
        return 0

    def handle_step(env, action):
        if env.position == 59 and action == 2:
            env.switch[0] ^= 1
        env.position = min(env.position + 1, 59) if action == 1 else env.position * (action == 2)
        return env.position, float(env.switch[0]), False

    return CallbackEnv(
        handle_reset, handle_step, observations=60, actions=3, position=0, switch=[0]
    )


def break_mutation_detection(patch):
    patch.setattr(mutation_detection.MutationDetector, "_are_contents_unchanged", lambda self: True)
    return make_corridor_env()


def break_rare_branches(patch):
    patch.setattr(path_enumeration, "UNDERFLOW", 1e-4)
    return make_one_step_env(lambda rng: -5e6 * (rng.random() > 1 - 5e-7))


def break_repeated_draws(patch):
    def roll_twelve_sixes(rng):
        return all(rng.integers(6) == 5 for _ in range(12))

    patch.setattr(path_enumeration, "UNDERFLOW", 1e-7)
    return make_one_step_env(roll_twelve_sixes)


def break_probabilities(patch):
    split_interval = symbolic_uniform.split_interval

    def split_with_equal_probabilities(*breakpoints):
        intervals, _ = split_interval(*breakpoints)
        return intervals, (0.5, 0.5)

    patch.setattr(symbolic_uniform, "split_interval", split_with_equal_probabilities)
    return make_one_step_env(lambda rng: rng.random() < 0.3)


def break_wrapper_inspection(patch):
    patch.setattr(model_extraction, "preserves_dynamics", lambda wrapper: True)
    return gym.wrappers.TransformReward(gym.make("FrozenLake8x8-v1"), lambda reward: 2 * reward)


def break_liveness_analysis(patch):
    def count_successes(rng):
        count = 0
        while rng.random() < 1e-3:
            count += 1
        return count

    patch.setattr(loop_instrumentation, "_get_live_locals", lambda frame, loop: {})
    return make_one_step_env(count_successes)


def break_clock_analysis(patch):
    def handle_reset(env):
        env.t = 0
        return 0

    def handle_step(env, action):
        env.t += 1
        return 0, 5.0 * (env.t == 300), action == 0 or env.t >= 400

    patch.setattr(
        clocks.ClockAnalyzer, "_find_next_change", lambda self, formula, t: max(399, t + 1)
    )
    return CallbackEnv(handle_reset, handle_step)


@pytest.mark.parametrize(
    "inject_defect",
    [
        break_mutation_detection,
        break_rare_branches,
        break_repeated_draws,
        break_probabilities,
        break_wrapper_inspection,
        break_liveness_analysis,
        break_clock_analysis,
    ],
)
@pytest.mark.slow
def test_verification_detects_injected_defect(inject_defect):
    with pytest.MonkeyPatch.context() as patch:
        env = inject_defect(patch)
        with pytest.raises(ModelError, match="real episodes disagree"):
            explore(env)
    assert explore(env).unwrapped.model.num_states

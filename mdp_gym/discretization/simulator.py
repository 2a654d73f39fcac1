"""Step a continuous env from chosen states, and check that this reproduces its real steps."""

from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from ..envs.wrapper_inspection import preserves_dynamics
from ..introspection.env_preservation import preserve_env_state
from ..introspection.rng_state import (
    RandomGenerator,
    compute_generator_key,
    find_reachable_generators,
    get_generator_state,
    set_generator_state,
)
from ..private_api.cpython_internals import get_global_random
from ..private_api.numpy_internals import get_global_random_state
from ..utils.argument_checks import ModelError
from ..utils.type_aliases import Env, Floats, Mask
from .grid import InterpolationGrid
from .state_spaces import Conversion, StateSetter

_VERIFICATION_STEP_COUNT = 200
_VERIFICATION_EPISODE_LENGTH = 50
# Allowed difference of a replayed step, as a fraction of the range of an axis or of the rewards.
# The replay starts from an observation, which usually has only float32 precision.
_REPLAY_TOLERANCE = 1e-4


class Transitions(NamedTuple):
    """The results of a batch of steps, with one entry for each."""

    next_states: Floats
    rewards: Floats
    terminated: Mask


class _RecordedStep(NamedTuple):
    state: Floats
    action: Any
    generator_states: list[object]
    next_state: Floats
    reward: float


class Simulator:
    """Runs the caller's env until `exit_stack` closes, and then restores it.

    Args:
        env: The env.
        exit_stack: Receives the callbacks that restore the env and the global generators.
        set_state: As in `discretize`.
        to_state: As in `discretize`.
        allows_draws: Whether `step` may draw random numbers.
    """

    def __init__(
        self,
        env: Env,
        exit_stack: ExitStack,
        *,
        set_state: StateSetter,
        to_state: Conversion,
        allows_draws: bool,
    ) -> None:
        exit_stack.enter_context(preserve_env_state(env))
        global_generators: list[RandomGenerator] = [get_global_random(), get_global_random_state()]
        for generator in global_generators:
            exit_stack.callback(set_generator_state, generator, get_generator_state(generator))
        while isinstance(env, gym.Wrapper) and preserves_dynamics(env):
            env = env.env
        self._env = env
        self._set_state = set_state
        self._to_state = to_state
        self._allows_draws = allows_draws
        env.reset(seed=0)
        self._generators = list({*find_reachable_generators(env), *global_generators})
        self._keys = {generator: compute_generator_key(generator) for generator in self._generators}
        env.reset()
        # Only these need a check before each reset. Reading a global generator's state is slow.
        self._reset_generators = self._update_keys(self._generators)

    def sample_start_states(self, count: int) -> Floats:
        """Return the states that `count` resets produce."""
        return np.array([self._reset_env() for _ in range(count)])

    def step_from_states(self, states: Floats, actions: Sequence[Any]) -> Transitions:
        """Take each of `actions` in each of `states`. The action varies fastest."""
        env = self._env
        base_env = env.unwrapped
        results = []
        self._update_keys(self._generators)  # other code may have drawn since the last batch
        for state in states:
            for action in actions:
                self._set_state(base_env, state.copy())
                observation, reward, terminated, _, _ = env.step(action)
                results.append((self._parse_state(observation), reward, terminated))
                if terminated:  # Gymnasium leaves a step after termination undefined
                    self._reset_env()
        self._reject_draws(self._generators)
        next_states, rewards, terminations = zip(*results, strict=True)
        return Transitions(
            next_states=np.array(next_states),
            rewards=np.array(rewards, dtype=float).reshape(len(results)),
            terminated=np.array(terminations, dtype=bool).reshape(len(results)),
        )

    def verify_set_state(self, grid: InterpolationGrid, actions: Sequence[Any]) -> None:
        """Replay real steps in another order, and raise `ModelError` if a result differs."""
        steps = self._record_steps(actions)
        reward_scale = max(abs(step.reward) for step in steps)
        for index in np.random.default_rng(0).permutation(len(steps)):
            step = steps[index]
            for generator, state in zip(self._generators, step.generator_states, strict=True):
                set_generator_state(generator, state)
            [next_state], [reward], _ = self.step_from_states(step.state[None], [step.action])
            is_close = grid.compute_distances(next_state, step.next_state) <= _REPLAY_TOLERANCE
            if not is_close.all() or abs(reward - step.reward) > _REPLAY_TOLERANCE * reward_scale:
                raise ModelError(
                    f"from state {step.state.tolist()}, action {step.action!r} led to "
                    f"{step.next_state.tolist()} with reward {step.reward:g} in a real episode, "
                    f"but to {next_state.tolist()} with reward {reward:g} after set_state. "
                    "to_state must return, and set_state must set, everything that step depends on"
                )

    def _record_steps(self, actions: Sequence[Any]) -> list[_RecordedStep]:
        """Run short episodes with random actions."""
        steps: list[_RecordedStep] = []
        action_indices = np.random.default_rng(0).integers(
            len(actions), size=_VERIFICATION_STEP_COUNT
        )
        is_done = True
        for action_index in action_indices:
            if is_done or len(steps) % _VERIFICATION_EPISODE_LENGTH == 0:
                state = self._reset_env()
            action = actions[action_index]
            generator_states = list(map(get_generator_state, self._generators))
            observation, reward, terminated, truncated, _ = self._env.step(action)
            next_state = self._parse_state(observation)
            scalar_reward = np.asarray(reward, dtype=float).item()
            steps.append(_RecordedStep(state, action, generator_states, next_state, scalar_reward))
            state = next_state
            is_done = terminated or truncated
        return steps

    def _parse_state(self, observation: object) -> Floats:
        return np.array(self._to_state(observation), dtype=float).ravel()

    def _reset_env(self) -> Floats:
        self._reject_draws(self._reset_generators)
        observation, _ = self._env.reset()
        self._update_keys(self._reset_generators)
        return self._parse_state(observation)

    def _reject_draws(self, generators: list[RandomGenerator]) -> None:
        if not self._allows_draws and self._update_keys(generators):
            raise ModelError(
                "step draws random numbers, so one step per state and action would misrepresent "
                "it. Pass the number of steps to average, such as num_samples=20"
            )

    def _update_keys(self, generators: list[RandomGenerator]) -> list[RandomGenerator]:
        """Record the state of `generators`, and return those that have advanced."""
        keys: dict[RandomGenerator, Hashable] = {
            generator: compute_generator_key(generator) for generator in generators
        }
        advanced = [generator for generator, key in keys.items() if key != self._keys[generator]]
        self._keys |= keys
        return advanced

"""Run real episodes of the caller's env, with all of its wrappers, through a model checker."""

import random
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from itertools import cycle

from ...utils.type_aliases import Env
from ..call_results import CallResult, parse_reset_result, parse_step_result
from ..exceptions import ModelMismatchError
from ..randomness.rng_patching import RngPatcher, make_seeded_backend
from .action_selection import CoverageActionSelector, CoverageObjective
from .biased_rng import BiasedRngBackend
from .model_checker import Choice, ModelChecker
from .time_aggregation import TimeAggregatedModel

# The probability that a call uses biased draws, in consecutive episodes.
_BIAS_PROBABILITY_CYCLE = (0.0, 1.0, 0.0, 0.2)


class EpisodeRunner:
    """Runs the verification episodes of one env.

    Args:
        env: The env to step.
        reset_distribution: The functions that reset `env`, each with its probability.
        rng_patcher: The patcher that controls the env's generators.
        checker: Receives the result of every call.
        aggregated_model: The model on which the actions are planned.
        max_episode_steps: The number of steps for which the model describes an episode, or None.
        seed: Seed for the actions and for the env's random draws.
    """

    def __init__(
        self,
        env: Env,
        reset_distribution: dict[Callable[[], object], float],
        rng_patcher: RngPatcher,
        checker: ModelChecker,
        aggregated_model: TimeAggregatedModel,
        *,
        max_episode_steps: int | None,
        seed: int,
    ) -> None:
        self._env = env
        self._reset_distribution = reset_distribution
        self._rng_patcher = rng_patcher
        self._checker = checker
        self._max_episode_steps = max_episode_steps
        self._rng = random.Random(seed)
        self._unbiased_backend = make_seeded_backend(seed)
        self._biased_backend = BiasedRngBackend(seed)
        self._action_selector = CoverageActionSelector(aggregated_model, self._rng)

    def run(self, num_steps: int, use_biased_draws: bool) -> None:
        """Run about `num_steps` steps, and raise `ModelMismatchError` if the model disagrees."""
        bias_probabilities = cycle(_BIAS_PROBABILITY_CYCLE if use_biased_draws else [0.0])
        with self._rng_patcher.use_backend(self._unbiased_backend):
            for objective, remaining_calls in self._action_selector.iterate_objectives(num_steps):
                while remaining_calls >= 0:
                    step_count = self._run_episode(objective, next(bias_probabilities))
                    remaining_calls -= 1 + step_count  # The reset counts as a call.
        self._checker.check_frequencies()

    def _run_episode(self, objective: CoverageObjective, bias_probability: float) -> int:
        """Run one episode, and return its number of steps."""
        checker = self._checker
        model = checker.model
        resets = self._reset_distribution
        (reset,) = self._rng.choices(list(resets), list(resets.values()))
        result, is_biased = self._call_env(
            None, lambda: parse_reset_result(reset()), bias_probability
        )
        state = checker.check_transition(None, result, is_last_step=False, is_biased=is_biased)
        t = 0
        while (
            t < objective.max_episode_steps
            and t != self._max_episode_steps
            and not model.ends[state]
        ):
            action = self._action_selector.select_action(objective, state, model.available(state))
            choice = state, action
            result, is_biased = self._call_env(
                choice, partial(self._step_env, action), bias_probability
            )
            t += 1
            is_last_step = t == self._max_episode_steps
            state = checker.check_transition(choice, result, is_last_step, is_biased)
            if result.terminated or result.truncated:
                break
        return t

    def _step_env(self, action: int) -> CallResult:
        space_mapping = self._checker.space_mapping
        env_action = deepcopy(space_mapping.actions[action]) if space_mapping else action
        return parse_step_result(self._env.step(env_action))

    def _call_env(
        self, choice: Choice, call: Callable[[], CallResult], bias_probability: float
    ) -> tuple[CallResult, bool]:
        """Return the result of `call`, and whether its random draws were biased."""
        is_biased = self._rng.random() < bias_probability
        self._biased_backend.begin_call()
        backend = self._biased_backend if is_biased else self._unbiased_backend
        self._rng_patcher.router.backend = backend
        try:
            return call(), is_biased
        except Exception as error:
            message = f"{self._checker.format_call(choice)} raised {error!r}"
            raise ModelMismatchError(message) from error

"""Extract the model of an env, and verify it against real episodes. See docs/any-env.md."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import gymnasium as gym

from ..builders.toy_text import get_env_name
from ..envs.explored import ExploredEnv
from ..introspection.env_preservation import preserve_env_state
from ..introspection.object_graph import ObjectGraphSnapshot
from ..introspection.sb3_adapter import to_single_env
from ..utils.argument_checks import ModelError, check_count
from ..utils.progress import show_progress_bar
from ..utils.type_aliases import Env
from ..validation import parse_measure_names
from .diagnostics import EnvProbe, format_exploration_error
from .exceptions import ExplorationError, NotEnumerableError
from .model_extraction import ExplorationResult, extract_model
from .progress import ProgressReporter
from .randomness.rng_patching import RngPatcher, patch_rngs
from .randomness.unpatched_rng_detection import run_with_rng_check
from .settings import ExplorationSettings
from .state.attribute_refs import preserve_attributes
from .transition_enumeration import DEFAULT_MAX_STATES
from .verification.episode_runner import EpisodeRunner
from .verification.model_checker import ModelChecker
from .verification.time_aggregation import aggregate_over_time

_MIN_VERIFICATION_STEPS = 1500
_MIN_VERIFICATION_STEPS_WITH_IGNORE = 20_000  # Only verification can detect a wrong `ignore`.
# Keeps verification at a constant fraction of the time of a large search.
_SEARCH_CALLS_PER_VERIFICATION_STEP = 30


class IntractableEnvError(ModelError):
    """An env has too many states to explore, or random draws that cannot be enumerated."""


def explore(
    env: Env,
    *,
    seed: int | Iterable[int] | None = None,
    options: dict[str, Any] | None = None,
    ignore: Iterable[str] = (),
    measures: Iterable[str] = (),
    max_states: int = DEFAULT_MAX_STATES,
    progress: bool = False,
) -> Env:
    """Extract the exact model of a finite env, and return an env that samples from it.

    The env is run from every reachable state, once for each action and each outcome of its random
    draws. The model is then verified against real episodes. Its states are belief states, so a
    policy that is planned on it cannot use hidden state.

    Args:
        env: A Gymnasium env with a finite action space and any wrappers, or a Stable-Baselines3
            `DummyVecEnv`. The object itself is run, so no other thread may use it during the
            call. Its state and the global random generators are restored, also after an error.
        seed: A seed for `reset`, or several that are equally likely. The model then has only the
            start states that those seeds produce. None enumerates every random draw of `reset`.
        options: The `options` argument for every `reset` call.
        ignore: Names or dotted paths of attributes to leave out of the state, although the env
            reads them. They must not affect the dynamics, like a log that is only printed.
        measures: Keys of the step's `info` to record in `Model.measures`. A step that omits a key
            contributes 0.
        max_states: Limit on the number of states, not counting the env's own step counter. The
            limits on memory and on the execution paths of one call scale with it.
        progress: Whether to show a progress bar on standard error.

    Returns:
        An env with the same spaces, time limit and action masks as `env`. Its model is
        `unwrapped.model`.

    Raises:
        ModelError: An argument is invalid, the env's states or random draws cannot be enumerated,
            or real episodes disagree with the model. The message gives the cause and the fixes.

    Examples:
        >>> import gymnasium as gym
        >>> import mdp_gym
        >>> env = gym.wrappers.TransformReward(gym.make("FrozenLake-v1"), lambda r: 10 * r)
        >>> model = mdp_gym.explore(env).unwrapped.model
        >>> model.num_states, float(model.reward.max())
        (16, 10.0)
    """
    settings = ExplorationSettings(
        seeds=_parse_seeds(seed),
        options=options,
        ignore=(ignore,) if isinstance(ignore, str) else tuple(ignore),
        measures=parse_measure_names(measures),
        max_states=check_count("max_states", max_states),
        progress=progress,
    )
    return explore_with_settings(to_single_env(env), settings)


def explore_with_settings(env: Env, settings: ExplorationSettings) -> Env:
    """Like `explore`, for a single env and validated `settings`."""
    result = extract_verified_model(env, settings)
    explored_env = ExploredEnv(result.model, result.space_mapping)
    if result.time_limit is None:
        return explored_env
    return gym.wrappers.TimeLimit(explored_env, result.time_limit)


def extract_verified_model(env: Env, settings: ExplorationSettings) -> ExplorationResult:
    """Extract the model of `env`, and verify it against real episodes.

    Raises:
        IntractableEnvError: The env's states or random draws cannot be enumerated.
        ModelError: The env cannot be explored for any other reason.
    """
    env_name = get_env_name(env)
    with (
        preserve_env_state(env),
        patch_rngs(env) as rng_patcher,
        preserve_attributes(rng_patcher.global_refs),
    ):
        try:
            with show_progress_bar("exploring", settings.progress) as callback:
                progress = ProgressReporter(env_name, settings.max_states, callback)
                result = _extract_with_rng_check(env, rng_patcher, settings, progress)
            if unknown_names := set(settings.ignore) - result.sandbox.attribute_names:
                raise ModelError(f"{env_name} has no attribute {min(unknown_names)!r} to ignore")
            _verify_model(env, rng_patcher, settings, result)
        except ExplorationError as error:
            error_type = (
                IntractableEnvError if isinstance(error, NotEnumerableError) else ModelError
            )
            message = format_exploration_error(error, EnvProbe(env, rng_patcher, settings))
            raise error_type(f"{env_name} cannot be explored: {message}") from error.__cause__
    return result


def _parse_seeds(seed: int | Iterable[int] | None) -> tuple[int, ...]:
    if seed is None:
        return ()
    seeds = list(seed) if isinstance(seed, Iterable) else [seed]
    check_count("the number of seeds", len(seeds))
    return tuple(check_count("seed", value, minimum=0) for value in seeds)


def _extract_with_rng_check(
    env: Env, rng_patcher: RngPatcher, settings: ExplorationSettings, progress: ProgressReporter
) -> ExplorationResult:
    def extract_result() -> ExplorationResult:
        if settings.seeds:
            _detect_constant_seeds(env, rng_patcher, settings)
        return extract_model(env, rng_patcher, settings, progress)

    return run_with_rng_check(rng_patcher.router, extract_result)


def _detect_constant_seeds(
    env: Env, rng_patcher: RngPatcher, settings: ExplorationSettings
) -> None:
    snapshot = ObjectGraphSnapshot([env, *rng_patcher.global_proxies])
    try:
        with preserve_attributes(rng_patcher.global_refs):
            rng_patcher.detect_constant_seeds(partial(settings.reset_env, env))
    except Exception as error:
        raise ExplorationError(f"reset raised {error!r}") from error
    finally:
        snapshot.restore()


def _verify_model(
    env: Env, rng_patcher: RngPatcher, settings: ExplorationSettings, result: ExplorationResult
) -> None:
    action_masks = result.action_masks if settings.masked else None
    is_unrolled = result.space_mapping.step_counts is not None
    runner = EpisodeRunner(
        env,
        settings.build_reset_distribution(env, rng_patcher),
        rng_patcher,
        ModelChecker(result.model, result.space_mapping, action_masks),
        aggregate_over_time(result.model, result.belief_indices if is_unrolled else None),
        max_episode_steps=result.max_valid_steps,
        seed=0,
    )
    min_steps = _MIN_VERIFICATION_STEPS_WITH_IGNORE if settings.ignore else _MIN_VERIFICATION_STEPS
    num_steps = min_steps + result.env_call_count // _SEARCH_CALLS_PER_VERIFICATION_STEP
    # Biased draws could take a path that the search dropped as negligible, or repeat a seed.
    is_bias_valid = result.is_exhaustive and not rng_patcher.router.has_wide_seeds
    # With the entries of the search, a result that depends on the env's state would go unnoticed.
    rng_patcher.function_caches.restore_entries()
    try:
        runner.run(num_steps, use_biased_draws=is_bias_valid)
    finally:
        rng_patcher.function_caches.check_all_results()

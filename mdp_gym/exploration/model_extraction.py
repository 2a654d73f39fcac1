"""Instrument an env, and repeat the search until it completes with no violated assumption."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
from numpy.typing import ArrayLike

from ..envs.env import MDPEnv
from ..envs.space_mapping import SpaceMapping, enumerate_actions
from ..envs.wrapper_inspection import (
    Origin,
    bypass,
    find_action_masks_method,
    get_action_layers,
    get_layers,
    get_origin,
    is_monitoring_wrapper,
    preserves_dynamics,
)
from ..introspection.object_graph import ObjectGraphSnapshot
from ..model import Model
from ..utils.argument_checks import ModelError
from ..utils.type_aliases import Env, Indices
from .action_forwarding import check_action_forwarding
from .beliefs import BeliefTable
from .blackjack import patch_blackjack
from .diagnostics import annotate_state_limit_error
from .exceptions import (
    ExplorationError,
    NotEnumerableError,
    RestartSearch,
    StateLimitError,
    TimeLimitAffectsDynamics,
    WrapperChangesActions,
)
from .progress import ProgressReporter
from .randomness.choice_sequence import ChoiceSequence
from .randomness.loop_instrumentation import LoopMonitor
from .randomness.path_enumeration import PathEnumerator
from .randomness.rng_patching import RngPatcher, make_seeded_backend
from .reset_check import ResetChecker
from .search import StateGraph, search_beliefs
from .settings import ExplorationSettings
from .state.attribute_refs import AttributeKey
from .state.sandbox import Sandbox
from .state_indexing import build_indexed_model
from .time_limits import TimeLimitPatcher, TimeLimitProxy
from .transition_enumeration import EnvCalls, TransitionEnumerator

_JAX_ENV_ORIGIN = Origin("gymnasium", "FunctionalJaxEnv")  # Importing it would require JAX.
# Attributes that change during the search, and are known not to affect the dynamics.
_UNTRACKED_ATTRIBUTES = {
    MDPEnv: MDPEnv.CACHE_ATTRIBUTES,
    TimeLimitProxy: TimeLimitProxy.CONTROL_ATTRIBUTES,
    gym.wrappers.RecordEpisodeStatistics: ("time_queue", "return_queue", "length_queue"),
}


class ExplorationResult(NamedTuple):
    """An extracted model, and what its verification needs to know about the search.

    Attributes:
        model: The model.
        space_mapping: The mapping between the model's indices and the env's spaces.
        belief_indices: The belief of each state.
        time_limit: The env's time limit, if it was left out of the model.
        max_valid_steps: The number of steps for which the model describes an episode, if limited.
        env_call_count: The number of `reset` and `step` calls in the final search.
        is_exhaustive: Whether no execution path was dropped as negligible.
        action_masks: The `action_masks` method that describes the env's actions, if any does.
        sandbox: The sandbox, with the variables that the search discovered.
    """

    model: Model
    space_mapping: SpaceMapping
    belief_indices: Indices
    time_limit: int | None
    max_valid_steps: int | None
    env_call_count: int
    is_exhaustive: bool
    action_masks: Callable[[], ArrayLike] | None
    sandbox: Sandbox


def extract_model(
    env: Env, rng_patcher: RngPatcher, settings: ExplorationSettings, progress: ProgressReporter
) -> ExplorationResult:
    """Extract the model of `env`, assuming first that wrappers forward truncation and actions."""
    if _JAX_ENV_ORIGIN in map(get_origin, type(env.unwrapped).__mro__):
        raise NotEnumerableError(
            "it passes JAX keys to its dynamics, whose draws cannot be enumerated. Use the numpy "
            "version of the env, or monte_carlo_evaluation"
        )
    time_limits_in_state = False
    action_depth = None
    while True:
        try:
            return _search_env(
                env, rng_patcher, settings, progress, time_limits_in_state, action_depth
            )
        except TimeLimitAffectsDynamics:
            time_limits_in_state = True
        except WrapperChangesActions as signal:
            action_depth = signal.depth


def _search_env(
    env: Env,
    rng_patcher: RngPatcher,
    settings: ExplorationSettings,
    progress: ProgressReporter,
    time_limits_in_state: bool,
    action_depth: int | None,
) -> ExplorationResult:
    layers = get_layers(env)
    with ExitStack() as exit_stack:
        exit_stack.callback(ObjectGraphSnapshot([env]).restore)
        entry_layer = _skip_passive_wrappers(layers, time_limits_in_state)
        time_limits = TimeLimitPatcher([] if time_limits_in_state else layers, exit_stack)
        if not settings.seeds:
            patch_blackjack(layers[-1], exit_stack)
        # An unmasked search would mistake the replacement of an invalid action for a remapping.
        action_layers = get_action_layers(env)[:action_depth] if settings.masked else []
        calls = EnvCalls(
            reset_distribution=settings.build_reset_distribution(entry_layer, rng_patcher),
            # Looked up on each call, because the env may reassign its own `step`.
            step=check_action_forwarding(
                lambda action: entry_layer.step(action), action_layers, exit_stack
            ),
            action_space=env.action_space,
            actions=_list_actions(env),
            action_masks=find_action_masks_method(env, action_depth),
            masked=settings.masked,
            time_limits=time_limits.proxies_to_check,
            measure_names=settings.measures,
        )
        owners = [*layers, *rng_patcher.global_proxies]
        untracked_keys = _collect_untracked_keys(layers)
        sandbox = Sandbox(
            owners,
            rng_patcher.global_refs,
            settings.ignore,
            untracked_keys,
            rng_patcher.function_caches,
        )
        choices = ChoiceSequence()
        loop_monitor = LoopMonitor(choices, sandbox.compute_fingerprint)
        exit_stack.enter_context(loop_monitor.install())
        exit_stack.enter_context(rng_patcher.use_scripted_draws(choices))
        while True:
            path_enumerator = PathEnumerator(
                choices, loop_monitor, settings.max_paths_per_call, progress.report_call_progress
            )
            make_enumerator = partial(
                TransitionEnumerator, calls, sandbox, path_enumerator, settings.max_states
            )
            try:
                with sandbox.prepare_search():
                    with rng_patcher.use_backend(make_seeded_backend(0)):
                        make_enumerator().run_warm_up()
                    enumerator = make_enumerator()
                    graph, step_limit = _search_states(
                        enumerator,
                        rng_patcher,
                        progress,
                        time_limits.max_episode_steps,
                        settings.horizon,
                    )
                break
            except RestartSearch:
                continue
    if missing_names := set(settings.measures) - enumerator.seen_measure_names:
        raise ExplorationError(
            f"no step has {min(missing_names)!r} in its info. Check the names in measures"
        )
    indexed_model = build_indexed_model(env, enumerator, graph, action_depth)
    return ExplorationResult(
        model=indexed_model.model,
        space_mapping=indexed_model.space_mapping,
        belief_indices=indexed_model.belief_indices,
        time_limit=time_limits.max_episode_steps,
        max_valid_steps=time_limits.max_episode_steps if step_limit is None else step_limit,
        env_call_count=path_enumerator.total_run_count,
        is_exhaustive=enumerator.is_exhaustive,
        action_masks=calls.action_masks,
        sandbox=sandbox,
    )


def _list_actions(env: Env) -> list[Any]:
    try:
        return enumerate_actions(env.action_space)
    except ModelError as error:
        raise NotEnumerableError(str(error)) from None


def _search_states(
    enumerator: TransitionEnumerator,
    rng_patcher: RngPatcher,
    progress: ProgressReporter,
    time_limit: int | None,
    horizon: int | None,
) -> tuple[StateGraph, int | None]:
    """Enumerate `reset`, and return the result of `search_beliefs` from its distribution."""
    try:
        with enumerator.sandbox.detect_reads_by_reset():
            start = enumerator.enumerate_reset(None)
        reset_checker = ResetChecker(
            enumerator,
            start,
            lambda seed: rng_patcher.use_backend(make_seeded_backend(seed)),
            progress,
        )
        beliefs = BeliefTable(enumerator, progress, start)
        return search_beliefs(beliefs, reset_checker, time_limit, horizon)
    except StateLimitError as error:
        annotate_state_limit_error(error, enumerator)
        raise


def _skip_passive_wrappers(layers: list[Env], time_limits_in_state: bool) -> Env:
    """Bypass the monitoring wrappers, and return the outermost layer that the search must call.

    Outer wrappers that preserve the dynamics are skipped, since no layer can depend on them.
    """
    depth = 0
    while depth < len(layers) - 1 and preserves_dynamics(layers[depth]):
        if time_limits_in_state and isinstance(layers[depth], gym.wrappers.TimeLimit):
            break
        depth += 1
    for layer in filter(is_monitoring_wrapper, layers[depth:]):
        bypass(layer)
    return layers[depth]


def _collect_untracked_keys(layers: list[Env]) -> set[AttributeKey]:
    return {
        (id(layer), name)
        for layer in layers
        for cls, names in _UNTRACKED_ATTRIBUTES.items()
        if isinstance(layer, cls)
        for name in names
    }

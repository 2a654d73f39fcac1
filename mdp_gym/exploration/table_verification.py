"""Verify an env's transition table `P` against its `reset` and `step`."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple
from weakref import finalize

import numpy as np

from ..envs.space_mapping import SpaceMapping
from ..envs.wrapper_inspection import get_time_limit
from ..introspection.env_preservation import preserve_env_state
from ..introspection.object_graph import ObjectGraphSnapshot, are_keys_equal
from ..introspection.rng_state import GENERATOR_TYPES
from ..model import Model, Outcome
from ..private_api.gymnasium_internals import SEEDING_ATTRIBUTES
from ..utils.argument_checks import ModelError
from ..utils.type_aliases import Env, Indices
from .exceptions import ExplorationError
from .explore import IntractableEnvError, extract_verified_model
from .randomness.rng_patching import patch_rngs
from .settings import ExplorationSettings
from .state.attribute_refs import AttributeRef, find_global_refs, preserve_attributes
from .transition_enumeration import DEFAULT_MAX_STATES
from .verification.episode_runner import EpisodeRunner
from .verification.model_checker import ModelChecker
from .verification.time_aggregation import aggregate_over_time

_SAMPLING_STEPS = 100_000  # For an env that cannot be explored.


class _VerificationResult(NamedTuple):
    is_valid: bool
    variable_names: set[str]  # The attributes that episodes change.


class _ConfigurationFingerprint:
    """The value of everything that an env can reach, except what its episodes change."""

    def __init__(self, env: Any, variable_names: set[str]) -> None:
        self._global_refs: list[AttributeRef] = [
            ref
            for ref in find_global_refs(ObjectGraphSnapshot([env]).objects)
            if ref.name not in variable_names
        ]
        objects = ObjectGraphSnapshot(self._get_roots(env)).objects
        generator_ids = {id(value) for value in objects if isinstance(value, GENERATOR_TYPES)}
        self._constant_ids = {id(env.P), *generator_ids}
        self._ignored_names = variable_names | SEEDING_ATTRIBUTES
        self._key = self._compute_key(env)

    def matches_env(self, env: Env) -> bool:
        return are_keys_equal(self._key, self._compute_key(env))

    def _get_roots(self, env: Env) -> list[object]:
        return [env, *(ref.get() for ref in self._global_refs)]

    def _compute_key(self, env: Env) -> Hashable:
        return ObjectGraphSnapshot(
            self._get_roots(env), self._constant_ids, self._ignored_names
        ).key


class _CacheEntry(NamedTuple):
    table_model: Model
    fingerprint: _ConfigurationFingerprint
    is_valid: bool


_cache_by_env_id: dict[int, _CacheEntry] = {}


def verify_transition_table(env: Env, table_model: Model) -> bool:
    """Return whether `table_model`, which was read from `env.P`, describes the env's dynamics.

    The result is cached until the table, or any other constant that the env can reach, changes.
    """
    entry = _cache_by_env_id.get(id(env))
    if entry is None:
        finalize(env, _cache_by_env_id.pop, id(env), None)
    elif entry.table_model is table_model and entry.fingerprint.matches_env(env):
        return entry.is_valid
    result = _verify_by_exploration(env, table_model)
    fingerprint = _ConfigurationFingerprint(env, result.variable_names)
    _cache_by_env_id[id(env)] = _CacheEntry(table_model, fingerprint, result.is_valid)
    return result.is_valid


def check_model_by_sampling(
    env: Env, model: Model, space_mapping: SpaceMapping | None, num_steps: int, seed: int
) -> set[str]:
    """Check about `num_steps` real steps of `env` against `model`.

    Returns:
        The names of the env's attributes that the episodes assigned.

    Raises:
        ModelError: The episodes disagree with `model`.
    """
    with (
        preserve_env_state(env),
        patch_rngs(env) as rng_patcher,
        preserve_attributes(rng_patcher.global_refs),
    ):
        initial_values = dict(vars(env))
        runner = EpisodeRunner(
            env,
            {env.reset: 1.0},
            rng_patcher,
            ModelChecker(model, space_mapping),
            aggregate_over_time(model, belief_indices=None),
            max_episode_steps=get_time_limit(env),
            seed=seed,
        )
        try:
            runner.run(num_steps, use_biased_draws=True)
        except ExplorationError as error:
            raise ModelError(str(error)) from error.__cause__
        return {name for name, value in vars(env).items() if value is not initial_values.get(name)}


def _verify_by_exploration(env: Env, table_model: Model) -> _VerificationResult:
    """Compare `table_model` with the explored model, or with samples if the env is intractable."""
    if np.count_nonzero(~table_model.ends) > DEFAULT_MAX_STATES:
        return _verify_by_sampling(env, table_model)
    try:
        result = extract_verified_model(env, ExplorationSettings(masked=False))
    except IntractableEnvError:
        return _verify_by_sampling(env, table_model)
    return _VerificationResult(
        is_valid=_matches_table(result.model, result.space_mapping, table_model),
        variable_names={variable.ref.name for variable in result.sandbox.variables.values()},
    )


def _verify_by_sampling(env: Env, table_model: Model) -> _VerificationResult:
    try:
        variable_names = check_model_by_sampling(env, table_model, None, _SAMPLING_STEPS, seed=0)
    except ModelError:
        return _VerificationResult(is_valid=False, variable_names=set())
    return _VerificationResult(is_valid=True, variable_names=variable_names)


def _matches_table(model: Model, space_mapping: SpaceMapping, table_model: Model) -> bool:
    """Return whether the explored `model` agrees with `table_model` in every reachable state."""
    if not space_mapping.has_index_observations or space_mapping.is_truncating.any():
        return False
    table_states = space_mapping.observation_indices
    start = np.bincount(table_states, model.start, table_model.num_states)
    if not np.allclose(start, table_model.start, rtol=1e-6, atol=0):
        return False
    for state in np.flatnonzero(~model.ends).tolist():
        table_state = table_states.item(state)
        if model.available(state) != table_model.available(table_state):
            return False
        for action in model.available(state):
            actual = _merge_outcomes(model.outcomes(state, action), table_states)
            expected = _merge_outcomes(table_model.outcomes(table_state, action))
            if not _are_distributions_close(actual, expected):
                return False
    return True


def _merge_outcomes(
    outcomes: Iterable[Outcome], state_map: Indices | None = None
) -> dict[Hashable, float]:
    """Sum the probabilities of equal outcomes, after mapping their next states by `state_map`."""
    probabilities: defaultdict[Hashable, float] = defaultdict(float)
    for outcome in outcomes:
        next_state = outcome.next_observation
        if state_map is not None:
            next_state = state_map.item(next_state)
        probabilities[next_state, outcome.reward, outcome.terminated] += outcome.prob
    return probabilities


def _are_distributions_close(
    actual: dict[Hashable, float], expected: dict[Hashable, float]
) -> bool:
    """Compare up to the rounding error of the cumulative sum with which `step` samples."""
    return actual.keys() <= expected.keys() and all(
        math.isclose(actual.get(key, 0.0), probability, rel_tol=1e-12, abs_tol=1e-14)
        for key, probability in expected.items()
    )

"""Resolution of a caller's `state` argument, a label or an env observation, to state indices."""

from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from numbers import Integral

import numpy as np

from mdp_gym import ModelError
from mdp_gym.axes import LoggedLabels
from mdp_gym.envs.space_mapping import make_label
from mdp_gym.utils.text_formatting import format_label
from mdp_gym.utils.type_aliases import Indices, Labels

from ..engine.graph.reachable import iterate_reachable_states
from ..task import Task

# The relative difference up to which the numeric results of two states count as equal.
_EQUALITY_TOLERANCE = 1e-9


def query_state[Result](
    task: Task, state: object, t: int, query: Callable[[int], Result]
) -> Result:
    """Return `query(state_index)` for the model state that `state` identifies after `t` steps.

    Several states can share one observation. The results must then be equal for all of them that
    are possible after `t` steps.

    Raises:
        ModelError: `state` is unknown or ambiguous.
    """
    candidates = _find_matching_states(task, state)
    labels = task.model.states
    if isinstance(labels, LoggedLabels) and labels.is_placeholder(int(candidates[0])):
        raise ModelError(
            f"state {format_label(repr(state))} does not occur in the logged transitions"
        )
    if len(candidates) > 1:
        mapping = task.space_mapping
        assert mapping is not None
        if mapping.step_counts is not None:
            candidates = _filter_by_step(candidates, mapping.step_counts, state, t)
        elif not _are_all_equal([query(index) for index in candidates.tolist()]):
            candidates = _filter_by_reachability(task, candidates, t)
    results = [query(index) for index in candidates.tolist()]
    if not _are_all_equal(results):
        raise ModelError(
            f"at t={t}, the observation {format_label(make_label(state))} matches several states "
            "with different results, and distinguishing them requires more memory than the "
            f"observation and t. Pass a state label instead, such as model.states[{candidates[0]}]"
        )
    return results[0]


def _find_matching_states(task: Task, state: object) -> Indices:
    """Return the states that match `state` as an observation or, failing that, as a label."""
    model = task.model
    mapping = task.space_mapping
    if mapping is None:
        # The value of a single field is a label, so it is never read as an index.
        has_scalar_keys = isinstance(model.states, range) or len(model.state_axis.field_names) == 1
        if isinstance(state, Integral) and not has_scalar_keys:
            with suppress(ModelError):
                return np.array([model.observation_of(state)])
            if (state_index := _resolve_integer(model.states, int(state))) is not None:
                return np.array([state_index])
        return np.array([model.observation_of(state)])

    observation_index = None
    if isinstance(state, Integral) and mapping.has_index_observations:
        observation_index = _resolve_integer(mapping.observation_labels, int(state))
    else:
        with suppress(TypeError):
            observation_index = mapping.get_observation_index(state)
    if observation_index is None:
        return np.array([model.observation_of(state)])
    states = mapping.get_states_with_observation(observation_index)
    nonterminal_states = states[~model.ends[states]]
    return nonterminal_states if len(nonterminal_states) else states[:1]


def _resolve_integer(labels: Labels, integer: int) -> int | None:
    """Return the index that `integer` denotes, or None. Among integer labels it is a label."""
    if integer in labels:
        return labels.index(integer)
    if 0 <= integer < len(labels) and not any(isinstance(label, Integral) for label in labels):
        return integer
    return None


def _filter_by_step(states: Indices, step_counts: Indices, observation: object, t: int) -> Indices:
    """Return the `states` whose step count is `t`, or raise `ModelError` if there is none."""
    steps = step_counts[states]
    if t not in steps:
        raise ModelError(
            f"the observation {format_label(make_label(observation))} does not occur at t={t}, and "
            "the state of this env includes the step count. Pass a t at which it occurs, from "
            f"{steps.min()} to {steps.max()}"
        )
    return states.compress(steps == t)


def _filter_by_reachability(task: Task, states: Indices, t: int) -> Indices:
    """Return the `states` that are possible after `t` steps, or all of them if none is."""
    masks_by_step = iterate_reachable_states(task.build_sparse_mdp(), task.build_start_mask(), t)
    is_possible = deque(masks_by_step, maxlen=1).pop()[states]
    return states[is_possible] if is_possible.any() else states


def _are_all_equal(results: Sequence[object]) -> bool:
    """Compare numeric `results` up to a tolerance, and other results exactly."""
    first = results[0]
    if isinstance(first, float | np.ndarray):
        return len(results) == 1 or np.allclose(
            np.asarray(results), first, rtol=_EQUALITY_TOLERANCE, atol=0
        )
    return all(result == first for result in results)

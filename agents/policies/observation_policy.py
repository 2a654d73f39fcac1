"""A tabular policy for an explored env that takes and returns values of the env's own spaces."""

from typing import Any, override

import numpy as np
from numpy.typing import ArrayLike

from mdp_gym import Model
from mdp_gym.envs.space_mapping import SpaceMapping, make_label
from mdp_gym.envs.state_tracker import StateTracker
from mdp_gym.utils.text_formatting import format_label
from mdp_gym.utils.type_aliases import Indices

from .base import ActionSelector, UndefinedActionError
from .decision_rules import DecisionRules
from .reachability import PolicyReachability
from .tabular import TableLabels, TabularPolicy

# Values that replace a representative state.
_UNREACHABLE = -1  # No reachable state has the observation.
_AMBIGUOUS = -2  # The policy differs between the reachable states that have it.


class ObservationPolicy(TabularPolicy):
    """A table over model states that is queried by observation.

    Several states may have the same observation. A direct call succeeds if the policy agrees in
    all of them that are reachable; `make_tracking_selector` resolves the state from the history.
    """

    def __init__(
        self,
        table: ArrayLike | DecisionRules,
        model: Model,
        space_mapping: SpaceMapping,
        *,
        timed: bool = False,
        seed: int | None = None,
    ) -> None:
        labels = TableLabels.from_model(model, undefined_mask=model.ends)
        super().__init__(table, timed=timed, seed=seed, labels=labels)
        self.model = model
        self.space_mapping = space_mapping
        self._representative_cache: dict[tuple[bool, int | None], Indices] = {}
        self._reachability_cache: dict[bool, PolicyReachability] = {}

    @override
    def __call__(self, observation: Any, t: int | None = None) -> Any:
        if self.space_mapping.has_index_observations:  # Only then is an array a batch.
            return super().__call__(observation, t)
        return self.select_action(observation, t, self._rng)

    @override
    def select_action(
        self, observation: Any, t: int | None, rng: np.random.Generator | None
    ) -> Any:
        return self._to_env_action(super().select_action(observation, t, rng))

    def make_tracking_selector(self, rng: np.random.Generator) -> ActionSelector:
        """Return a selector that tracks the model state. It must see every step of an episode."""
        tracker = StateTracker(self.model, self.space_mapping)
        state: int | None = None
        action_index = 0

        def select_action(observation: Any, t: int, reward: float) -> Any:
            nonlocal state, action_index
            if t == 0:
                state = tracker.find_initial_state(observation)
            elif state is not None:
                state = tracker.find_next_state(state, action_index, observation, reward)
            if state is None:  # The env differs from the one that the model was extracted from.
                return self.select_action(observation, t, rng)
            action_index = self.rules.select_action(t, state, rng)
            return self._to_env_action(action_index)

        return select_action

    def matches_model(self, model: Model) -> bool:
        """Return whether `model` has this policy's states, as when an env is explored twice."""
        return self.model is model or (
            self.model.states == model.states
            and self.model.actions == model.actions
            and np.array_equal(self.model.outcome_offsets, model.outcome_offsets)
            and np.array_equal(self.model.next_state, model.next_state)
        )

    def _to_env_action(self, action_index: int) -> Any:
        action = self.space_mapping.actions[action_index]
        return action.copy() if isinstance(action, np.ndarray) else action

    @override
    def _resolve_state(self, observation: Any, t: int | None) -> int:
        """Return a state with `observation`, preferring those that the policy itself reaches."""
        self.rules.get_step_index(t)  # Raises if `t` is out of range.
        observation_index = self.space_mapping.get_observation_index(observation)
        if observation_index is not None:
            steps = [t] if self.is_time_dependent or t is None else [None, t]
            for on_policy in (True, False):
                is_ambiguous = False
                for step in steps:
                    state = int(self._get_representatives(on_policy, step)[observation_index])
                    if state >= 0:
                        return state
                    is_ambiguous |= state == _AMBIGUOUS
                if is_ambiguous:
                    raise UndefinedActionError(_format_ambiguity_error(observation, t))
        raise UndefinedActionError(
            f"the policy has no action for observation {format_label(make_label(observation))}"
        )

    def _get_representatives(self, on_policy: bool, t: int | None) -> Indices:
        """Return a representative state, `_UNREACHABLE` or `_AMBIGUOUS` for each observation.

        Args:
            on_policy: Whether to consider only the states that this policy reaches.
            t: If not None, consider only the states that are reachable after `t` steps.
        """
        key = (on_policy, t)
        if key not in self._representative_cache:
            self._representative_cache[key] = self._compute_representatives(on_policy, t)
        return self._representative_cache[key]

    def _compute_representatives(self, on_policy: bool, t: int | None) -> Indices:
        if on_policy not in self._reachability_cache:
            rules = self.rules if on_policy else None
            self._reachability_cache[on_policy] = PolicyReachability(self.model, rules)
        reachability = self._reachability_cache[on_policy]
        is_reachable = reachability.find_states() if t is None else reachability.find_states_at(t)
        states = np.flatnonzero(is_reachable[:-1] & ~self.model.ends)
        observation_indices = self.space_mapping.observation_indices[states]
        representatives = np.full(len(self.space_mapping.observation_labels), _UNREACHABLE)
        representatives[observation_indices] = states
        is_different = self.rules.find_differences(t, states, representatives[observation_indices])
        representatives[observation_indices[is_different]] = _AMBIGUOUS
        return representatives


def _format_ambiguity_error(observation: object, t: int | None) -> str:
    inputs = f"observation {format_label(make_label(observation))}"
    hint = "Run it with rollout, which tracks the episode history"
    if t is None:
        hint += ", or call it as policy(observation, t), where t is the number of steps taken"
    else:
        inputs += f" and t={t}"
    return (
        f"the policy needs more memory than {inputs} to determine its action; its computed values "
        f"are still valid. {hint}"
    )

"""The states that a policy can reach from the start distribution."""

from collections import deque
from collections.abc import Iterator
from itertools import islice

import numpy as np

from mdp_gym import Model
from mdp_gym.model import expand_offsets
from mdp_gym.utils.type_aliases import Mask

from ..engine.core.sparse_mdp import build_sparse_mdp
from ..engine.graph.reachable import find_reachable_states, iterate_reachable_states
from .decision_rules import DecisionRules


class PolicyReachability:
    """Reachability queries under a policy. Each returned mask has a final entry for the sink.

    Args:
        model: The transition model.
        rules: The policy's decision rules. None allows every available action.
        stop_mask: The states in which no action is taken, indexed by state or by step and state.
            The default is the terminal states.
    """

    def __init__(self, model: Model, rules: DecisionRules | None, stop_mask: Mask | None = None):
        self._mdp = build_sparse_mdp(model, 1.0)
        self._start_mask = np.append(model.start > 0, False)
        self._choice_states = expand_offsets(model.choice_offsets)
        self._choice_actions = model.choice_action
        self._rules = rules
        self._stop_mask = np.atleast_2d(model.ends if stop_mask is None else stop_mask)
        # A step and its reachable states, in one tuple so that threads read a consistent pair.
        self._last_result = (0, self._start_mask)

    def find_states(self) -> Mask:
        """Return the states that a stationary policy reaches after any number of steps."""
        return find_reachable_states(self._mdp, self._start_mask, self._compute_choice_mask(0))

    def iterate_states(self, step_count: int) -> Iterator[Mask]:
        """Yield the states that are reachable after exactly 0, 1, ..., `step_count` steps."""
        return iterate_reachable_states(
            self._mdp, self._start_mask, step_count, self._compute_choice_mask
        )

    def find_states_at(self, t: int) -> Mask:
        """Return the states that are reachable after exactly `t` steps.

        The search resumes from the previous result, since an episode queries consecutive steps.
        """
        first_step, first_mask = self._last_result
        if first_step > t:
            first_step = 0
            first_mask = self._start_mask
        state_masks = iterate_reachable_states(
            self._mdp,
            first_mask,
            t - first_step,
            lambda offset: self._compute_choice_mask(first_step + offset),
        )
        state_mask = deque(state_masks, maxlen=1).pop()
        self._last_result = (t, state_mask)
        return state_mask

    def _compute_choice_mask(self, t: int) -> Mask:
        """Return the choices that have positive probability at step `t`."""
        is_allowed = ~self._stop_mask[t % len(self._stop_mask)][self._choice_states]
        if self._rules is None:
            return np.asarray(is_allowed)
        probabilities = self._rules.get_probabilities(t, self._choice_states, self._choice_actions)
        return np.asarray(is_allowed & (probabilities > 0))


def find_reachable_undefined_state(
    model: Model, rules: DecisionRules, undefined_mask: Mask
) -> int | None:
    """Return a state of `undefined_mask` that an episode can reach before any other, or None."""
    reachability = PolicyReachability(model, rules, undefined_mask)
    if rules.horizon is None:
        state_masks = iter([reachability.find_states()])
    else:
        state_masks = reachability.iterate_states(rules.horizon)
    undefined_mask = np.atleast_2d(undefined_mask)
    for t, is_reachable in enumerate(islice(state_masks, len(rules.array))):
        is_violation = undefined_mask[t % len(undefined_mask)] & is_reachable[:-1]
        if is_violation.any():
            return int(is_violation.argmax())
    return None

"""The properties of a policy that plots show: its actions, their ties and their changes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdp_gym import Model
from mdp_gym.model import expand_offsets
from mdp_gym.utils.text_formatting import abbreviate_labels
from mdp_gym.utils.type_aliases import Floats, Indices, Mask

from .. import bellman
from ..planning.result_formatting import find_states_with_action, format_action_probabilities
from ..planning.solution import Solution
from ..policies.tabular import TabularPolicy
from ..task import Task

NO_ACTION = -1
TIE_LABEL = "tied action"
_TIE_TOLERANCE = 1e-10  # relative to the state's value
_MAX_LISTED_ACTIONS = 4


@dataclass(frozen=True)
class PolicySummary:
    """A policy over the states of a task.

    Attributes:
        task: The task whose model indexes `policy`.
        policy: The policy, as a table.
        solution: The values of `policy`, which determine its ties. None if they are unknown.
    """

    task: Task
    policy: TabularPolicy
    solution: Solution | None = None

    @property
    def model(self) -> Model:
        """The model of `task`."""
        return self.task.model

    @cached_property
    def action_names(self) -> list[str]:
        """The abbreviated label of each action."""
        return abbreviate_labels(self.model.actions, 24)

    def get_actions(self, t: int) -> Indices:
        """Return each state's most likely action at step `t`, or `NO_ACTION` if it has none."""
        actions = np.full(self.model.num_states, NO_ACTION)
        has_action = find_states_with_action(self.task, self.policy, t)
        if has_action.any():
            actions[has_action] = self.policy.rules.get_most_likely_actions(t)[has_action]
        return actions

    def find_stochastic_states(self, t: int) -> Mask:
        """Return a mask of the states in which no action is certain at step `t`."""
        has_action = find_states_with_action(self.task, self.policy, t)
        if not (self.policy.rules.is_stochastic and has_action.any()):
            return np.zeros_like(has_action)
        probabilities = self.get_probabilities(t)
        has_several_actions = np.count_nonzero(probabilities, axis=1) > 1
        return np.asarray(has_action & has_several_actions & (probabilities.max(axis=1) < 1))

    def get_probabilities(self, t: int) -> Floats:
        """Return the `(S, A)` probabilities of a stochastic policy at step `t`."""
        return self.policy.rules.get_rule(t)

    def format_probabilities(self, t: int, state: int, action_names: list[str]) -> list[str]:
        """Format the distribution of a stochastic policy in `state`, one action per item."""
        probabilities = self.get_probabilities(t)[state]
        return format_action_probabilities(action_names, probabilities, _MAX_LISTED_ACTIONS)

    def count_actions(self, steps: list[int]) -> Floats:
        """Return the total probability of each action over all states and `steps`."""
        counts = np.zeros(self.model.num_actions)
        for t in steps:
            actions = self.get_actions(t)
            is_stochastic = self.find_stochastic_states(t)
            counts += np.bincount(
                actions[(actions != NO_ACTION) & ~is_stochastic], None, len(counts)
            )
            if is_stochastic.any():
                counts += self.get_probabilities(t)[is_stochastic].sum(axis=0)
        return counts

    def compute_action_quantiles(self, t: int, quantile_count: int) -> Indices:
        """Return `quantile_count` actions per state, in proportion to their probabilities."""
        quantiles = np.repeat(self.get_actions(t)[:, None], quantile_count, axis=1)
        is_stochastic = self.find_stochastic_states(t)
        if is_stochastic.any():
            cumulative = self.get_probabilities(t)[is_stochastic].cumsum(axis=1)
            for index in range(quantile_count):
                level = (index + 0.5) / quantile_count
                quantiles[is_stochastic, index] = (cumulative < level).sum(axis=1)
        return quantiles

    def find_tied_choices(self, t: int) -> Mask:
        """Return a mask of the other choices whose Q value equals the state's value at step `t`."""
        model = self.model
        solution = self.solution
        if solution is None or solution.horizon == 0 or self.policy.rules.is_stochastic:
            return np.zeros(len(model.choice_action), dtype=bool)
        source_states = expand_offsets(model.choice_offsets)
        is_other = model.choice_action != self.get_actions(t)[source_states]
        q_values = bellman.compute_q_values(model, solution.values_at(t + 1), solution.discount)
        values = solution.values_at(t)[source_states]
        with np.errstate(invalid="ignore"):  # inf - inf
            is_tied = np.abs(q_values - values) <= _TIE_TOLERANCE * np.abs(values)
        # With an infinite value, the tolerance is infinite too.
        return np.asarray(is_other & is_tied & np.isfinite(values))

    def find_change_steps(self) -> list[int]:
        """Return the steps whose decision rule differs from that of the previous step."""
        rules = self.policy.rules
        is_nonterminal = ~self.model.ends
        return [
            t
            for t in range(1, rules.horizon or 0)
            if (rules.get_rule(t) != rules.get_rule(t - 1))[is_nonterminal].any()
        ]

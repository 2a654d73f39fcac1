"""The quotient of an MDP by end components whose rewards are all exactly 0.

Within such an end component, a policy can move between any two states at no cost, or stay
indefinitely. It is therefore equivalent to one state that has all the other choices of its members,
plus a stop choice that terminates (de Alfaro, 1997).
"""

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices, Mask

from ..core.results import SolverResult
from ..core.sparse_mdp import (
    NO_CHOICE,
    SparseMDP,
    append_exit_choices,
    find_representatives,
    merge_states,
)
from ..graph.attractor import compute_attractor
from ..graph.end_components import EndComponents


class Quotient:
    """An MDP with each end component merged into one state, and the mapping back to the original.

    Args:
        mdp: The original MDP.
        end_components: The end components to merge.
        stop_rewards: For each state, the value of staying in its end component. None means 0.

    Attributes:
        mdp: The quotient MDP. It keeps the state indices, and merged states have no choices.
        representatives: For each state, the state that represents it in the quotient.
    """

    def __init__(
        self, mdp: SparseMDP, end_components: EndComponents, stop_rewards: Floats | None = None
    ) -> None:
        self._original_mdp = mdp
        self._is_internal = end_components.is_internal
        self._choice_states = mdp.compute_choice_states()
        self.representatives = find_representatives(end_components.label)
        kept_choices = np.flatnonzero(~self._is_internal)
        stop_states = np.unique(self.representatives[self._choice_states[self._is_internal]])
        stop_choices = len(mdp.mean_reward) + np.arange(len(stop_states))
        rewards = np.zeros(len(stop_states)) if stop_rewards is None else stop_rewards[stop_states]
        self.mdp, self._original_choices = merge_states(
            append_exit_choices(mdp, rewards),
            self.representatives,
            np.r_[kept_choices, stop_choices],
            np.r_[self._choice_states[kept_choices], stop_states],
        )

    def lift_choices(self, quotient_choices: Indices) -> tuple[Indices, Mask]:
        """Convert a policy of the quotient to a policy of the original MDP.

        Returns:
            The policy, and the mask of the states in which it stays in their end component.
        """
        mdp = self._original_mdp
        choice_states = self._choice_states
        exit_choices = self._original_choices[quotient_choices[quotient_choices != NO_CHOICE]]
        exit_choices = exit_choices[exit_choices < len(choice_states)]  # drops the stop choices
        # The members of an end component move to the state that has the selected exit. If none was
        # selected, any internal choice stays in the end component.
        has_exit = np.zeros(mdp.num_states, dtype=bool)
        has_exit[choice_states[exit_choices]] = True
        reaches_exit, choices = compute_attractor(mdp, has_exit, self._is_internal)
        is_absorbing_choice = self._is_internal & ~reaches_exit[choice_states]
        choices[choice_states[is_absorbing_choice]] = np.flatnonzero(is_absorbing_choice)
        choices[choice_states[exit_choices]] = exit_choices
        return choices, mdp.mark_states_with(is_absorbing_choice)

    def lift_result(self, result: SolverResult) -> SolverResult:
        """Convert a result for the quotient to a result for the original MDP."""
        representatives = self.representatives
        certificate = result.certificate

        def lift_mask(mask: Mask | None) -> Mask | None:
            return None if mask is None else mask[representatives]

        return result._replace(
            values=result.values[representatives],
            choices=self.lift_choices(result.choices)[0],
            certificate=certificate._replace(
                error=certificate.error[representatives], scale=certificate.scale[representatives]
            ),
            is_oscillating=lift_mask(result.is_oscillating),
            has_positive_gain=lift_mask(result.has_positive_gain),
        )

"""Select another linear solver for a component in which the first attempt stalled.

The selection needs scipy, so it runs in Python, between two calls of the kernel.
"""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from mdp_gym.model import concatenate_ranges
from mdp_gym.utils.type_aliases import Indices

from ..core.component_mdp import StateRange
from ..core.sparse_mdp import SparseMDP, compute_offsets, select_choices
from ..core.tuning import LARGE_COMPONENT_STATES
from ..graph.components import Components, find_components
from ..linear.factorization import compute_elimination_order, has_small_bandwidth


class LinearSolver(Enum):
    """The linear solvers for a retry."""

    SPARSE_LU = auto()
    BICGSTAB = auto()
    GTH_ELIMINATION = auto()


class IsolatedComponent(NamedTuple):
    """One component as a separate MDP, in which its exits are terminal.

    Attributes:
        mdp: The states of the component, followed by its exits and the sink.
        original_states: The index of each of those states in the full MDP.
        state_count: The number of states in the component.
        components: The decomposition of `mdp`.
    """

    mdp: SparseMDP
    original_states: Indices
    state_count: int
    components: Components

    @classmethod
    def build(cls, mdp: SparseMDP, states: StateRange) -> IsolatedComponent:
        """Copy `states` out of `mdp`, in time proportional to their outcome count."""
        members = states.members
        choice_counts = mdp.choice_offsets[members + 1] - mdp.choice_offsets[members]
        choices = concatenate_ranges(mdp.choice_offsets[members], choice_counts)
        selected = select_choices(mdp, choices, compute_offsets(choice_counts))
        next_state = states.position[selected.next_state].astype(np.int64) - states.start
        is_exit = next_state < 0
        exits, exit_indices = np.unique(selected.next_state[is_exit], return_inverse=True)
        next_state[is_exit] = len(members) + exit_indices
        isolated_mdp = selected.with_fields(
            choice_offsets=np.pad(selected.choice_offsets, (0, len(exits) + 1), mode="edge"),
            next_state=next_state,
        )
        original_states = np.r_[members, exits, mdp.num_states - 1]
        return cls(isolated_mdp, original_states, len(members), find_components(isolated_mdp))

    def compute_elimination_order(self) -> Indices:
        """Return the states of the component in a fill-reducing order, as original indices."""
        order = compute_elimination_order(self.mdp, self.components)
        return self.original_states[order[-self.state_count :]].astype(np.uint32)


def select_linear_solvers(component: IsolatedComponent, is_chain: bool) -> list[LinearSolver]:
    """Return the linear solvers to try, in order. `is_chain` refers to the full MDP.

    A small bandwidth implies both slow mixing and little fill, so only direct solvers are tried.
    SuperLU is the faster of them, but suffers from cancellation if termination is a rare event.
    Otherwise elimination may take minutes, so BiCGSTAB first continues without its trial limits.
    """
    if not has_small_bandwidth(component.mdp, component.components):
        return [LinearSolver.BICGSTAB, LinearSolver.GTH_ELIMINATION]
    if is_chain and component.state_count >= LARGE_COMPONENT_STATES:
        return [LinearSolver.SPARSE_LU, LinearSolver.GTH_ELIMINATION]
    return [LinearSolver.GTH_ELIMINATION]

"""The settings and the buffers that the solvers of cyclic components share."""

from typing import NamedTuple

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices, Mask

from ..certify.residual import ProofWorkspace
from ..core.component_mdp import ComponentMDP
from ..core.options import Method
from ..core.sparse_mdp import SparseMDP
from ..graph.ordering import SearchWorkspace
from ..jit.decorators import inline_function
from ..linear.evaluation import EvaluationWorkspace
from .policy_iteration import Iterate


class ComponentSettings(NamedTuple):
    """The settings for the cyclic components of one kernel call.

    Attributes:
        method: The variant of policy iteration.
        precision: The relative change at which policy iteration has converged.
        tolerance_per_state: The relative error that monotone iteration may leave in a component,
            divided by its state count. With 0, it continues to the rounding error.
        is_step_count: Whether the values only count steps, so that all exits are equally good.
        is_warm_start: Whether to start from the values and the policy in the `Candidate`.
        has_iteration_limit: Whether the length of `Candidate.distances` is the caller's limit.
        is_trial: Whether the iterative linear solver stops early in a large component.
        is_retry: Whether the component has stalled before.
        is_last_attempt: Whether to keep the result even if the component stalls.
    """

    method: Method
    precision: float
    tolerance_per_state: float
    is_step_count: bool
    is_warm_start: bool
    has_iteration_limit: bool
    is_trial: bool
    is_retry: bool = False
    is_last_attempt: bool = False


class ComponentWorkspace(NamedTuple):
    """Buffers that all components reuse. They carry no data from one component to the next.

    Attributes:
        component: The extracted component.
        policy_rows: A contiguous copy of the choices of one policy.
        iterate: The current values and policy.
        search: The buffers of graph searches.
        evaluation: The buffers of the linear solvers.
        elimination_order: The states of one component in a fill-reducing order, or empty.
        weights: The error weight of each state of the MDP.
        is_marked: A buffer with one entry for each choice of the MDP.
        auxiliary_distances: Receives the distances of the solves for weights and for steps.
    """

    component: ComponentMDP
    policy_rows: ComponentMDP
    iterate: Iterate
    search: SearchWorkspace
    evaluation: EvaluationWorkspace
    elimination_order: Indices
    weights: Floats
    is_marked: Mask
    auxiliary_distances: Floats

    @classmethod
    def allocate(
        cls,
        mdp: SparseMDP,
        state_count: int,
        outcome_count: int,
        max_iterations: int,
        elimination_order: Indices,
    ) -> ComponentWorkspace:
        """Allocate buffers for components of `mdp` with up to the given counts."""
        has_order = len(elimination_order) > 0
        return cls(
            component=ComponentMDP.allocate(state_count, outcome_count, outcome_count),
            policy_rows=ComponentMDP.allocate(state_count, state_count, outcome_count),
            iterate=Iterate.allocate(state_count),
            search=SearchWorkspace.allocate(state_count, outcome_count),
            evaluation=EvaluationWorkspace.allocate(state_count, outcome_count, has_order),
            elimination_order=elimination_order,
            weights=np.empty(mdp.num_states),
            is_marked=np.empty(len(mdp.mean_reward), dtype=bool),
            auxiliary_distances=np.zeros(max_iterations),
        )


@inline_function
def get_proof_workspace(workspace: ComponentWorkspace) -> ProofWorkspace:
    """Return the part of `workspace` that a proof reads and overwrites."""
    return ProofWorkspace(
        workspace.weights, workspace.is_marked, workspace.component, workspace.search
    )

"""The Markov process that a policy induces on a task."""

from typing import NamedTuple

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices, Mask

from ..engine.core.sparse_mdp import SparseMDP
from ..planning.planners import find_states_reaching_undefined
from ..policies.base import Policy
from ..policies.conversion import get_undefined_mask, to_tabular_policy
from ..policies.induced_chain import build_chain_and_choices
from ..policies.tabular import TabularPolicy
from ..task import Task


class PolicyProcess(NamedTuple):
    """A policy as a table, and the MDP that reproduces it. Arrays over states include the sink.

    Attributes:
        task: The task.
        policy: The policy, with one row per state of the model.
        mdp: The policy's chain or, if the policy depends on the step, an MDP that contains it.
        choices: The choices in `mdp` by step and state, or None if `mdp` is a chain.
    """

    task: Task
    policy: TabularPolicy
    mdp: SparseMDP
    choices: Indices | None

    @classmethod
    def build(cls, task: Task, policy: Policy, horizon: int | None) -> PolicyProcess:
        """Tabulate and validate `policy` for `horizon` steps, or for any number if that is None."""
        table = to_tabular_policy(task, policy, horizon)
        return cls(task, table, *build_chain_and_choices(task, table, horizon))

    @property
    def start(self) -> Floats:
        """The start distribution."""
        return np.append(self.task.model.start, 0.0)

    def get_choices_from(self, step: int) -> Indices | None:
        """Return `choices` without the steps before `step`."""
        return None if self.choices is None else self.choices[step:]

    def find_undefined_states(self) -> Mask:
        """Mark the states from which the policy can reach a state where it defines no action."""
        undefined_mask = get_undefined_mask(self.task, self.policy)
        if undefined_mask is None:
            return np.zeros(self.mdp.num_states, dtype=bool)
        is_undefined = find_states_reaching_undefined(self.mdp, self.choices, undefined_mask)
        return np.append(is_undefined, False)

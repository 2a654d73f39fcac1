"""Evaluate many stationary policies of one MDP from its start distribution."""

import math
import threading
from functools import cached_property

import numpy as np

from mdp_gym.utils.type_aliases import Floats

from ..core.options import DEFAULT_TOLERANCE
from ..core.rounding import UNDERFLOW_TOLERANCE
from ..core.sparse_mdp import SparseMDP
from ..core.tuning import SMALL_CHAIN_ELIMINATION_WORK, SMALL_CHAIN_STATES
from ..linear.gth_elimination import Factors
from .jump_chain import JumpChain, StartValue
from .small_chain import VECTOR_COUNT, evaluate_small_chain
from .truncation import bound_absolute_values, evaluate_near_start


class StartValueEvaluator(threading.local):
    """Keeps its buffers between policies. Each thread has its own.

    Attributes:
        mdp: The MDP.
    """

    def __init__(self, mdp: SparseMDP, start: Floats) -> None:
        self.mdp = mdp
        self._chain = JumpChain.allocate(mdp, start)
        row_count = min(mdp.num_states, SMALL_CHAIN_STATES)
        entry_count = min(row_count**2, SMALL_CHAIN_ELIMINATION_WORK) + len(mdp.next_state)
        self._factors = Factors.allocate(row_count, entry_count)
        self._vectors = np.empty((VECTOR_COUNT, row_count))

    def evaluate(self, choice_probabilities: Floats) -> StartValue | None:
        """Return the start value of a policy, with an error within the default tolerance of it.

        Returns:
            None if no such bound is proven on the states near the start. `solve_mdp` must then
            solve the policy's entire chain.
        """
        value, error_bound = evaluate_small_chain(
            self.mdp, choice_probabilities, self._chain, self._factors, self._vectors
        )
        if error_bound <= DEFAULT_TOLERANCE * abs(value) + UNDERFLOW_TOLERANCE < math.inf:
            return StartValue(float(value), float(error_bound))
        if self.mdp.discount == 1:
            return None
        return evaluate_near_start(
            self.mdp, choice_probabilities, self._chain, self._max_abs_value, DEFAULT_TOLERANCE
        )

    @cached_property
    def _max_abs_value(self) -> float:
        return bound_absolute_values(self.mdp)

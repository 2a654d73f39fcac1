"""The statuses, intermediate results and certified results of the solvers."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices, Mask

from ..jit.kernel import kernel
from .algorithm import Algorithm
from .rounding import UNDERFLOW_TOLERANCE
from .sparse_mdp import SparseMDP

OVERFLOW_MESSAGE = "the values are too large for float64: scale the rewards down"


class SolverStatus(IntEnum):
    """The reason why a method stopped, ordered from best to worst.

    Kernels can return and compare members, but numba has no `min` or `max` for them.
    """

    EXACT = 0  # converged without an iterative linear solver
    CONVERGED = 1
    ITERATION_LIMIT = 2
    STALLED = 3
    IMPROPER_POLICY = 4  # policy improvement produced a policy that does not terminate
    NOT_FINITE = 5  # a value overflows, or may be infinite or undefined


class TieStatus(IntEnum):
    """The state of the ties in a component. Each value is one bit, so that a set is an integer."""

    NONE = 0
    RESOLVED = 1  # broken by the step counts of earlier states
    UNRESOLVED = 2  # left to a later solve
    UNCOUNTED = 4  # there are none, and the component's own steps were not counted


class Candidate(NamedTuple):
    """The arrays that the pass over the components fills in. An empty array is not computed.

    Attributes:
        values: The value of each state.
        choices: The policy, as one choice index per state.
        error: As in `Certificate`.
        scale: As in `Certificate`.
        is_tied: For each choice, whether it is the chosen one or equal to it up to rounding. If
            `step_values` is computed, the pass breaks the ties itself and this is only a buffer.
        step_values: For each state, the negated expected steps until the policy terminates or
            stays in states of value 0.
        terminates: For each state, whether the policy terminates with probability 1.
        distances: The largest change of a value in each iteration.
        has_ties: Whether any state has unresolved ties.
        reached_max_iterations: Whether `Options.max_iterations` stopped the method.
        status: The worst `SolverStatus` of any component. Pass kernels a plain `int` here: numba
            dispatches about 50 times more slowly on an argument that contains an enum member.
    """

    values: Floats
    choices: Indices
    error: Floats
    scale: Floats
    is_tied: Mask
    step_values: Floats
    terminates: Mask
    distances: Floats
    has_ties: bool = False
    reached_max_iterations: bool = False
    status: int = SolverStatus.EXACT.value

    @classmethod
    def allocate(
        cls, mdp: SparseMDP, max_iterations: int, has_bounds: bool, has_ties: bool
    ) -> Candidate:
        """Allocate the arrays for `mdp`, with those for error bounds and for ties if requested."""
        state_count = mdp.num_states
        bound_count = state_count if has_bounds else 0
        step_count = state_count if has_ties and mdp.discount == 1 else 0
        return cls(
            values=np.empty(state_count),
            choices=np.empty(state_count, dtype=np.uint32),
            error=np.empty(bound_count),
            scale=np.empty(bound_count),
            is_tied=np.zeros(len(mdp.mean_reward) if has_ties else 0, dtype=bool),
            step_values=np.empty(step_count),
            terminates=np.empty(step_count, dtype=bool),
            distances=np.zeros(max_iterations),
        )


class Certificate(NamedTuple):
    """A proven error bound for each state.

    Attributes:
        error: A bound on the distance from each value to both the optimal and the policy's value.
        scale: For each state, the |value| of a reachable state. It is at least the largest that
            near-optimal choices lead to.
        is_certified: Whether every error is within the tolerance, relative to its scale.
    """

    error: Floats
    scale: Floats
    is_certified: bool

    @classmethod
    def from_error_bounds(cls, error: Floats, scale: Floats, tolerance: float) -> Certificate:
        """Compare `error` with `tolerance * scale`. A NaN in `error` becomes infinity."""
        if _is_within_tolerance(error, scale, tolerance):
            return cls(error, scale, True)
        return cls(np.where(np.isnan(error), np.inf, error), scale, False)


@kernel
def _is_within_tolerance(error: Floats, scale: Floats, tolerance: float) -> bool:
    is_within = True
    for state in range(len(error)):
        is_within &= error[state] <= tolerance * scale[state] + UNDERFLOW_TOLERANCE
        is_within &= error[state] < np.inf
    return is_within


class SolverResult(NamedTuple):
    """Values and a policy, with their certificate.

    Attributes:
        values: The value of each state, or NaN where it is undefined.
        choices: The policy, as one choice index per state.
        certificate: The error bounds.
        distances: The largest change of a value in each iteration.
        reached_max_iterations: Whether `Options.max_iterations` stopped the method.
        is_oscillating: The states in end components whose total reward has no limit.
        has_positive_gain: The states in end components whose total reward grows without bound.
        methods: The algorithms that produced the result, in order.
        has_unresolved_ties: Whether tie-breaking may still improve the policy.
    """

    values: Floats
    choices: Indices
    certificate: Certificate
    distances: Floats
    reached_max_iterations: bool = False
    is_oscillating: Mask | None = None
    has_positive_gain: Mask | None = None
    methods: tuple[Algorithm, ...] = ()
    has_unresolved_ties: bool = True

    def prepend_methods(self, *methods: Algorithm) -> SolverResult:
        """Return a copy that lists `methods` before its own, without duplicates."""
        return self._replace(methods=tuple(dict.fromkeys(methods + self.methods)))

    def has_tighter_bound(self, other: SolverResult) -> bool:
        """Return whether this result is certified, or has a smaller error bound than `other`."""
        if self.certificate.is_certified:
            return True
        return bool(self.certificate.error.max() < other.certificate.error.max())


# Passed to lower layers that solve auxiliary MDPs, since they cannot import the dispatcher.
type Solver = Callable[[SparseMDP], SolverResult]

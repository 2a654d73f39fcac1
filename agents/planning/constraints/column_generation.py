"""Column generation for constrained MDPs.

Each iteration subtracts the costs from the reward, weighted by Lagrange multipliers, solves that
unconstrained MDP, and adds its optimal policy to the master problem.

By weak duality, for any multipliers, the Lagrangian optimum plus `multipliers @ limits` is an upper
bound on the reward of every feasible policy. This gives the error bound. Without the reward, a
negative bound proves that no policy is feasible.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mdp_gym.utils.progress import ProgressCallback
from mdp_gym.utils.type_aliases import Floats

from ...engine.average_reward.renewal import MIN_TOLERANCE
from ...engine.core.rounding import EPS
from ...errors import UndefinedValueError
from .columns import Amounts, Column, ColumnPolicy, Mixture
from .master_problem import MasterProblem, Phase
from .simplex import UnboundedError
from .subproblem import Subproblem

# The fraction of the tolerance for each of: the duality gap, a subproblem, and an evaluation.
TOLERANCE_FRACTION = 0.1
_MAX_UNSMOOTHED_LIMITS = 3


class InfeasibleError(Exception):
    """A dual bound proves that no policy meets the limits.

    Attributes:
        nearest: The mixture with the least violation.
    """

    def __init__(self, nearest: Mixture) -> None:
        self.nearest = nearest


class DualSolution(NamedTuple):
    """Lagrange multipliers, the upper bound that they prove, and the Lagrangian's policy."""

    multipliers: Floats
    upper_bound: float
    policy: ColumnPolicy


class ColumnGeneration:
    """Maximizes the first total of `amounts`, subject to upper `limits` on the others."""

    def __init__(
        self,
        subproblem: Subproblem,
        amounts: Amounts,
        limits: Floats,
        tolerance: float,
        report: ProgressCallback | None = None,
    ) -> None:
        self._subproblem = subproblem
        self._amounts = amounts
        self._limits = limits
        self._tolerance = tolerance
        self._report = report
        self._columns: list[Column] = []

    def run(self, initial_policies: Sequence[ColumnPolicy] = ()) -> tuple[Mixture, DualSolution]:
        """Return an optimal mixture, and the smallest multipliers that prove its optimality.

        Raises:
            InfeasibleError: No policy meets the limits.
            UndefinedValueError: The reward is unbounded.
        """
        unconstrained = self._solve_lagrangian(Phase.OPTIMALITY, 0 * self._limits, self._tolerance)
        for policy in (*initial_policies, unconstrained.policy):
            self._add_column(policy)
        master = self._find_feasible_master()
        try:
            master.optimize(Phase.OPTIMALITY)
            duals = self._generate_columns(master, [unconstrained])
        except UnboundedError:
            raise UndefinedValueError(
                "the total reward is unbounded: the limits do not restrict a cycle with a positive "
                "mean reward, so no policy is optimal"
            ) from None
        mixture = master.mixture
        max_gap = TOLERANCE_FRACTION * self._tolerance * mixture.magnitudes[0]
        max_bound = min(dual.upper_bound for dual in duals) + max_gap
        dual = min(
            (dual for dual in duals if dual.upper_bound <= max_bound),
            key=lambda dual: dual.multipliers.tolist(),
        )
        return self._remove_relaxation(mixture, dual.multipliers), dual

    def _find_feasible_master(self) -> MasterProblem:
        """Add columns until a mixture meets the limits, and return the master problem."""
        if all(column.policy.is_ray for column in self._columns):
            penalties = Amounts(-self._amounts.magnitudes, self._amounts.magnitudes)
            weights = np.ones(len(penalties.means))
            policy, _ = self._subproblem.find_policy(penalties, weights, self._tolerance)
            self._add_column(policy)
        master = MasterProblem(self._columns, self._limits)
        duals = self._generate_columns(master, [])
        if master.objective == 0:
            return master

        nearest = master.mixture
        scales = compute_cost_scales(nearest, self._limits)
        allowed_violations = self._tolerance / 2 * scales
        if any(dual.upper_bound + dual.multipliers @ allowed_violations < 0 for dual in duals):
            raise InfeasibleError(nearest)
        # The limits may be feasible within the tolerance. The caller verifies the final totals.
        self._limits = np.maximum(self._limits, nearest.totals[1:] + 4 * EPS * scales)
        return self._find_feasible_master()

    def _generate_columns(
        self, master: MasterProblem, duals: list[DualSolution]
    ) -> list[DualSolution]:
        """Add columns until the duality gap closes or none improves. Extend and return `duals`."""
        while self._improve_master(master, duals, self._tolerance):
            pass
        # A subproblem's tolerance is relative to values that can far exceed its start value. If the
        # rounding of the costs does not explain the remaining gap, solve in full precision.
        while not self._is_gap_closed(master, duals, include_costs=True):
            if not self._improve_master(master, duals, tolerance=0.0):
                break
        return duals

    def _improve_master(
        self, master: MasterProblem, duals: list[DualSolution], tolerance: float
    ) -> bool:
        """Add a column that improves `master`. Return False if none is needed, or none is found."""
        if self._is_gap_closed(master, duals):
            return False
        for trial_multipliers in _iterate_trial_multipliers(master.multipliers, duals):
            duals.append(self._solve_lagrangian(master.phase, trial_multipliers, tolerance))
            if self._is_gap_closed(master, duals):
                return False
            master.add_column(self._add_column(duals[-1].policy))
            if master.optimize(master.phase):
                return True
        return False

    def _is_gap_closed(
        self, master: MasterProblem, duals: list[DualSolution], include_costs: bool = False
    ) -> bool:
        """Compare the duality gap with the objective's magnitude, and optionally the costs'."""
        magnitudes = master.mixture.magnitudes
        upper_bounds = [dual.upper_bound for dual in duals]
        scale = magnitudes[0]
        if master.phase is Phase.FEASIBILITY:
            upper_bounds.append(0.0)
            scale = -master.objective
        if include_costs:
            scale += master.multipliers @ magnitudes[1:]
        gap = min(upper_bounds) - master.objective
        return bool(gap <= TOLERANCE_FRACTION * self._tolerance * scale)

    def _solve_lagrangian(
        self, phase: Phase, multipliers: Floats, tolerance: float
    ) -> DualSolution:
        weights = np.append(float(phase is Phase.OPTIMALITY), -multipliers)
        tolerance = max(TOLERANCE_FRACTION * tolerance, MIN_TOLERANCE)
        policy, lagrangian_bound = self._subproblem.find_policy(self._amounts, weights, tolerance)
        rounded_limits = self._limits + len(weights) * EPS * np.abs(self._limits)
        upper_bound = lagrangian_bound + float(multipliers @ rounded_limits)
        return DualSolution(multipliers, upper_bound, policy)

    def _add_column(self, policy: ColumnPolicy) -> Column:
        self._columns.append(self._subproblem.build_column(self._amounts, policy))
        if self._report:
            self._report(0, 1, len(self._columns))
        return self._columns[-1]

    def _remove_relaxation(self, mixture: Mixture, multipliers: Floats) -> Mixture:
        """Return the optimum for the unrelaxed costs, unless it is worse than `mixture`."""
        master = MasterProblem(mixture.columns, self._limits, is_relaxed=False)
        if master.objective < 0:
            return mixture
        master.optimize(Phase.OPTIMALITY)
        exact_mixture = master.mixture
        scale = mixture.compute_lagrangian_scale(multipliers)
        loss = mixture.totals[0] - exact_mixture.totals[0]
        return exact_mixture if loss <= TOLERANCE_FRACTION * self._tolerance * scale else mixture


def _iterate_trial_multipliers(multipliers: Floats, duals: list[DualSolution]) -> Iterator[Floats]:
    """Yield the master's `multipliers`, preceded by a point nearer the best of `duals`.

    With many limits, the master's multipliers oscillate. Smoothing damps that (Wentges, 1997).
    """
    step_size = _MAX_UNSMOOTHED_LIMITS / len(multipliers)
    if duals and step_size < 1:
        best = min(duals, key=lambda dual: dual.upper_bound)
        yield best.multipliers + step_size * (multipliers - best.multipliers)
    yield multipliers


def compute_cost_scales(mixture: Mixture, limits: Floats) -> Floats:
    """Return the scale against which the violation of each limit is measured."""
    return np.maximum(np.abs(limits), mixture.magnitudes[1:])

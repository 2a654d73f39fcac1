"""Select a method for the distribution of returns. `compute_distribution` is the entry point.

1. Enumerate the returns, if there are few.
2. If the rewards have a common unit, compute the exact distribution on their lattice, provided that
   it is quick or no slower than an approximation.
3. Approximate it at a uniform resolution, by the method with the lowest estimated cost.
4. If much of the probability is concentrated below that resolution, as beside a rare large loss,
   propagate atoms with an adaptive resolution.
"""

import math
from operator import attrgetter

import numpy as np

from ..core.rounding import EPS
from .atoms import NO_ATOM_LIMIT, Limits, propagate_atoms
from .fourier import plan_fourier_inversion
from .grid import Grid, build_grid, find_lattice
from .histograms import plan_histograms
from .level_sweep import plan_level_sweep
from .process import Distribution, Plan, RewardProcess
from .return_range import compute_return_range
from .workload import estimate_workload
from .zero_rewards import eliminate_zero_rewards

_ENUMERATION_LIMITS = Limits(atoms_per_state=NO_ATOM_LIMIT, work=3e6, steps=10_000)
# The error allowed in an approximation, relative to the range of the returns.
_RANGE_TOLERANCE = 1e-3
# The cap on that range, in standard deviations.
_MAX_RANGE_DEVIATIONS = 50
# Estimated seconds: up to which an exact result is always preferred, and beyond which none starts.
_EXACT_COST = 5.0
_MAX_COST = 1000.0
# A uniform resolution suffices if every interval with this probability is this many error bounds
# wide. A normal and an exponential distribution pass; a smoothed atom does not.
_BULK_PROBABILITY = 0.25
_MIN_BULK_WIDTH = 4.0
# The target work of the adaptive method, in atoms, and its limits.
_ADAPTIVE_WORK = 2e8
_MAX_ADAPTIVE_STEPS = 1_000_000
_MIN_ATOMS_PER_STATE = 128
_MAX_ATOMS_PER_STATE = 4096


def compute_distribution(process: RewardProcess) -> tuple[Distribution, bool]:
    """Return the distribution, and whether its resolution separates the quartiles.

    Raises:
        ValueError: The estimated time or memory of every method exceeds its limit.
    """
    if process.deviation <= EPS * abs(process.mean):
        error_bound = process.deviation + process.mean_error
        return Distribution.from_points(np.array([process.mean]), np.ones(1), error_bound), True
    process, elimination_error = eliminate_zero_rewards(process)
    distribution, is_resolved = _run_best_method(process)
    return distribution.add_error(elimination_error), is_resolved


def _run_best_method(process: RewardProcess) -> tuple[Distribution, bool]:
    enumeration = propagate_atoms(process, process.max_exact_error, _ENUMERATION_LIMITS)
    if enumeration.distribution:
        return enumeration.distribution, True
    lattice = find_lattice(process)
    exact_plan = _select_cheapest(_plan_on_grid(process, lattice)) if lattice else None
    if exact_plan and exact_plan.cost <= _EXACT_COST:
        return exact_plan.run(), True

    minimum, maximum = compute_return_range(process)
    max_error = _compute_max_error(process, maximum - minimum)
    grid_plans = _plan_on_grid(process, build_grid(process, max_error))
    plan = _select_cheapest([exact_plan, *grid_plans, plan_fourier_inversion(process, max_error)])
    if plan and plan is exact_plan:
        return plan.run(), True
    limits = np.fmax(minimum, -np.inf), np.fmin(maximum, np.inf)  # replaces NaN
    uniform = plan.run().clip_returns(*limits) if plan else None
    if uniform and uniform.compute_min_width(_BULK_PROBABILITY) >= _MIN_BULK_WIDTH * max_error:
        return uniform, True
    adaptive = _propagate_adaptively(process)
    if adaptive and adaptive.error_bound <= max_error:
        return adaptive.clip_returns(*limits), True
    if uniform:
        return uniform, uniform.compute_min_width(0.5) > uniform.error_bound
    raise ValueError(
        "the return distribution would require too much time or memory: the policy's chain has "
        f"{len(process.mdp.next_state):,} outcomes, with discount={process.mdp.discount} and "
        f"horizon={process.horizon}. Use a shorter horizon or a lower discount, or sample returns "
        "with rollout"
    )


def _plan_on_grid(process: RewardProcess, grid: Grid) -> list[Plan | None]:
    return [plan_level_sweep(process, grid), plan_histograms(process, grid)]


def _select_cheapest(plans: list[Plan | None]) -> Plan | None:
    feasible_plans = (plan for plan in plans if plan and plan.cost <= _MAX_COST)
    return min(feasible_plans, key=attrgetter("cost"), default=None)


def _compute_max_error(process: RewardProcess, return_range: float) -> float:
    """Return the error allowed in an approximation. `return_range` is NaN if it is unknown."""
    min_range = 2 * process.deviation  # Popoviciu's inequality
    capped_range = min(np.fmax(return_range, min_range), _MAX_RANGE_DEVIATIONS * process.deviation)
    return max(_RANGE_TOLERANCE * float(capped_range), 10 * process.max_exact_error)


def _propagate_adaptively(process: RewardProcess) -> Distribution | None:
    """Propagate as many atoms per state as the work limit allows, or None if that is too few."""
    workload = estimate_workload(process, process.max_exact_error)
    if workload.outcome_count > _ADAPTIVE_WORK or workload.step_count > _MAX_ADAPTIVE_STEPS:
        return None
    # Each step loses a fraction of the variance that is proportional to 1 / (atom count)^2.
    min_atom_count = max(_MIN_ATOMS_PER_STATE, 2 * math.sqrt(workload.step_count))
    atom_count = min(_ADAPTIVE_WORK / workload.outcome_count, _MAX_ATOMS_PER_STATE)
    limits = Limits(
        atoms_per_state=int(max(atom_count, min_atom_count)),
        work=10 * _ADAPTIVE_WORK,
        steps=_MAX_ADAPTIVE_STEPS,
    )
    return propagate_atoms(process, process.max_exact_error, limits).distribution

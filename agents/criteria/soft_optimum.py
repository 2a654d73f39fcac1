"""Entropy-regularized planning: maximize the reward plus temperature times the policy's entropy."""

from dataclasses import dataclass

import numpy as np

from mdp_gym import Model
from mdp_gym.model import expand_offsets, make_read_only
from mdp_gym.utils.argument_checks import MAX_TABLE_CELLS, check_finite, check_size
from mdp_gym.utils.type_aliases import Floats, Mask

from ..engine.core.options import DEFAULT_TOLERANCE, Options
from ..engine.core.results import Certificate, SolverResult
from ..engine.core.sparse_mdp import (
    SparseMDP,
    append_exit_choices,
    assign_choices,
    restrict_choices,
)
from ..engine.graph.attractor import compute_attractor
from ..engine.graph.reachable import find_reachable_states
from ..engine.soft_bellman import SoftResult, solve_by_soft_induction, solve_soft_bellman
from ..engine.strategies.dispatch import solve_mdp
from ..errors import UndefinedValueError, warn_inaccurate
from ..planning.horizon_arguments import compute_required_steps
from ..planning.result_validation import mask_uncertified_values
from ..planning.solution import Solution
from ..policies.induced_chain import build_task_policy
from ..task import Problem, Task, check_tolerance, resolve_task

# The ordinary optimum only initializes the soft solver, so it needs little accuracy.
_INITIAL_SOLVE_OPTIONS = Options(tolerance=1e-6, break_ties=False)
# The tolerance of a soft solve that only decides whether the values are finite.
_FINITENESS_TOLERANCE = 1e-3


@dataclass(frozen=True, eq=False, repr=False)
class SoftSolution(Solution):
    """A `Solution` whose values include the entropy, and so exceed the policy's expected return.

    Attributes:
        temperature: The weight of the entropy.
    """

    temperature: float = 1.0
    _soft_values_by_step: Floats | None = None

    @property
    def _values_by_step(self) -> Floats:
        """The stored soft values. Evaluating the policy again would omit the entropy."""
        assert self._soft_values_by_step is not None
        return self._soft_values_by_step

    def _format_summary(self) -> list[str]:
        note = f"The values include the entropy, at temperature {self.temperature:.6g}."
        return [*super()._format_summary(), note]


def soft_optimum(
    problem: Problem,
    temperature: float,
    *,
    horizon: int | None = None,
    discount: float | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
) -> Solution:
    """Compute the entropy-regularized optimal values and their softmax policy.

    The values solve `V = temperature * log(sum(exp(Q / temperature)))`, and the policy selects each
    action with a probability proportional to `exp(Q / temperature)`. It maximizes the expected
    total of the reward plus `temperature` times the entropy of the action distribution.

    Args:
        problem: A Gymnasium env, a `Model`, or an object that implements `MDP`.
        temperature: The weight of the entropy, greater than 0. As it approaches 0, the values
            approach those of `solve`.
        horizon: The number of steps to plan for. None plans without a step limit.
        discount: The discount factor, in [0, 1]. None uses the model's.
        tolerance: The error allowed in each state, relative to the largest absolute value that is
            reachable from it.

    Returns:
        A solution whose values include the entropy. If `tolerance` is not met, `converged` is False
            and an `AccuracyWarning` is issued.

    Raises:
        ValueError: An argument is invalid, or no finite model can be extracted from the env
            (`ModelError`).
        UndefinedValueError: The soft value of a reachable state is `inf`, or too large to certify.
        OverflowError: A finite value exceeds the float64 range.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> solution = mdp_agents.soft_optimum(mdp_gym.FlakyTramMDP(), temperature=0.5)
        >>> round(solution.start_value, 4), round(solution.chances_of(5)["tram"], 4)
        (-7.0022, 0.9663)
    """
    tolerance = check_tolerance(tolerance)
    if not check_finite("temperature", temperature) > 0:
        raise ValueError(
            f"temperature must be greater than 0, got {temperature}. For temperature 0, use solve"
        )
    temperature = float(temperature)
    task = resolve_task(problem, discount, horizon=compute_required_steps(horizon))
    if horizon is None or task.is_done_within(horizon):
        result = _solve_infinite_horizon(task, temperature, tolerance)
        horizon = None
        values_by_step = None
        next_values = None
    else:
        result, values_by_step = _solve_finite_horizon(task, temperature, horizon, tolerance)
        next_values = values_by_step[min(1, horizon), :-1]
    values = result.values
    certificate = result.certificate
    if not certificate.is_certified:
        unmasked = SolverResult(values, np.empty(0, dtype=np.uint32), certificate, result.distances)
        masked = mask_uncertified_values(task.model, unmasked, tolerance)
        warn_inaccurate(certificate.error.max())
        values = masked.values
        certificate = masked.certificate
    probabilities = make_read_only(_tabulate_probabilities(task.model, result.probabilities))
    return SoftSolution(
        _task=task,
        values=values[:-1] + 0.0,  # drops the sink, and turns -0.0 into 0.0
        policy=build_task_policy(task, probabilities, timed=horizon is not None),
        error_bound=float(certificate.error.max()),
        converged=certificate.is_certified,
        distances=result.distances,
        method="soft policy iteration" if horizon is None else "soft backward induction",
        horizon=horizon,
        _next_values=next_values,
        temperature=temperature,
        _soft_values_by_step=values_by_step,
    )


def _tabulate_probabilities(model: Model, choice_probabilities: Floats) -> Floats:
    """Convert the last axis from choices to (state, action).

    A state with no positive probability, such as a terminal state, selects its first action.
    """
    check_size("state-action pairs", model.num_states * model.num_actions, MAX_TABLE_CELLS)
    table = np.zeros((*choice_probabilities.shape[:-1], model.num_states, model.num_actions))
    table[..., expand_offsets(model.choice_offsets), model.choice_action] = choice_probabilities
    first_actions = np.append(model.choice_action, 0)[model.choice_offsets[:-1]] * ~model.ends
    table[..., np.arange(model.num_states), first_actions] += table.sum(axis=-1) == 0
    return table


def _solve_finite_horizon(
    task: Task, temperature: float, horizon: int, tolerance: float
) -> tuple[SoftResult, Floats]:
    """Run soft backward induction. Return the result, and the values at every step."""
    cell_count = horizon * task.model.num_states * task.model.num_actions
    check_size("state-action pairs over all steps", cell_count, MAX_TABLE_CELLS // 2)
    result, values = solve_by_soft_induction(
        task.build_sparse_mdp(), temperature, horizon, tolerance
    )
    return result, make_read_only(values)


def _solve_infinite_horizon(task: Task, temperature: float, tolerance: float) -> SoftResult:
    mdp = task.build_sparse_mdp()
    if mdp.discount < 1:
        initial_values = solve_mdp(mdp, _INITIAL_SOLVE_OPTIONS).values
        result = solve_soft_bellman(mdp, temperature, initial_values, tolerance)
    else:
        is_active = _find_active_states(mdp)
        result = _solve_undiscounted(mdp, is_active, temperature, tolerance)
        if not result.is_finite:
            # The infinite values may belong only to unreachable states.
            is_relevant = find_reachable_states(mdp, task.build_start_mask()) | mdp.is_terminal
            if not is_relevant.all():
                result = _solve_undiscounted(mdp, is_relevant & is_active, temperature, tolerance)
                result.values[~is_relevant] = np.nan
    if not result.is_finite:
        raise UndefinedValueError(
            f"at temperature={temperature:.6g} the soft value is infinite, or too large to "
            "certify: in some cycle, the reward plus the weighted entropy is not negative. Use a "
            "lower temperature, a lower discount or a horizon, and declare absorbing states as "
            "terminal"
        )
    return result


def _find_active_states(mdp: SparseMDP) -> Mask:
    """Mark the states that can reach a reward or a decision. All others have the soft value 0."""
    has_decision = np.diff(mdp.choice_offsets) > 1
    has_reward = mdp.mark_states_with(mdp.mean_abs_reward != 0)
    is_active, _ = compute_attractor(mdp, has_decision | has_reward, mdp.mark_all_choices())
    return is_active


def _solve_undiscounted(
    mdp: SparseMDP, is_active: Mask, temperature: float, tolerance: float
) -> SoftResult:
    """Solve at discount 1, treating the states outside `is_active` as terminal.

    A state whose ordinary value is -inf keeps it, provided that the entropy cannot offset the
    losses. If the values are not proven to be below +inf, the error bound is inf.
    """
    choice_states = mdp.compute_choice_states()
    is_kept = is_active[choice_states]
    restricted_mdp = restrict_choices(mdp, is_kept)
    ordinary_values = solve_mdp(restricted_mdp, _INITIAL_SOLVE_OPTIONS).values
    failure = SoftResult(
        values=ordinary_values,
        probabilities=np.zeros(len(is_kept)),
        certificate=Certificate(np.full(mdp.num_states, np.inf), ordinary_values, False),
        distances=np.zeros(0),
    )
    if not (ordinary_values < np.inf).all():
        return failure
    is_losing = ordinary_values == -np.inf
    if is_losing.any():
        if not _has_negative_soft_gain(restricted_mdp, is_losing, temperature):
            return failure
        is_kept &= ~mdp.mark_choices_entering(is_losing) & ~is_losing[choice_states]
        restricted_mdp = restrict_choices(mdp, is_kept)
    initial_values = np.where(is_losing, 0.0, ordinary_values)
    result = solve_soft_bellman(restricted_mdp, temperature, initial_values, tolerance)
    probabilities = np.zeros(len(is_kept))
    probabilities[is_kept] = result.probabilities
    values = np.where(is_losing, -np.inf, result.values)
    return result._replace(values=values, probabilities=probabilities)


def _has_negative_soft_gain(mdp: SparseMDP, is_losing: Mask, temperature: float) -> bool:
    """Return whether every cycle has a negative gain even with the entropy included.

    That holds if the soft values are finite when each losing state may terminate with reward 0.
    """
    losing_states = np.flatnonzero(is_losing)
    extended_mdp = append_exit_choices(mdp, np.zeros(len(losing_states)))
    choice_states = np.append(mdp.compute_choice_states(), losing_states)
    stopping_mdp, _ = assign_choices(extended_mdp, np.arange(len(choice_states)), choice_states)
    initial_values = solve_mdp(stopping_mdp, _INITIAL_SOLVE_OPTIONS).values
    result = solve_soft_bellman(stopping_mdp, temperature, initial_values, _FINITENESS_TOLERANCE)
    return result.is_finite

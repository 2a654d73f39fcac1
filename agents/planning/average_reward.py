"""The average-reward criterion, for problems that do not terminate."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from mdp_gym import Model
from mdp_gym.utils.progress import show_progress_bar
from mdp_gym.utils.text_formatting import format_label
from mdp_gym.utils.type_aliases import Floats

from ..engine.average_reward.multichain import solve_average_reward
from ..engine.average_reward.semi_markov import uniformize_mdp
from ..engine.average_reward.stationary_distribution import (
    compute_bias,
    compute_limiting_distribution,
)
from ..engine.core.options import DEFAULT_TOLERANCE
from ..errors import warn_inaccurate
from ..policies.adapters import PolicyLike, as_policy
from ..policies.base import Policy
from ..policies.conversion import attach_task_labels, to_tabular_policy
from ..policies.induced_chain import (
    build_policy_from_choices,
    distribute_over_actions,
)
from ..policies.tabular import TabularPolicy
from ..task import (
    Problem,
    Task,
    build_solver_options,
    check_tolerance,
    compute_start_value,
    resolve_task,
)
from .base_result import PolicyResult
from .constraints.average_subproblem import AverageSubproblem
from .constraints.limits import NO_LIMITS, Constraint, format_measure_table, parse_limits
from .constraints.optimum import append_hint, build_outcome_amounts, solve_constrained
from .gain_chain import build_gain_chain, compute_start_gain, get_durations

_FINITE_CRITERION_HINT = "Use constrained with a horizon or a discount below 1"


@dataclass(frozen=True, eq=False, repr=False)
class AverageReward(PolicyResult):
    """The result of `average_reward`: gains, a policy that attains them, and an error bound.

    With limits, only `start_gain` is optimal, and `gain` holds the gains of `policy`.

    Attributes:
        model: The model that was solved.
        gain: The long-run average reward from each state, with shape `(S,)`. It is per step, or
            per unit of `duration`.
        policy: The optimal policy, or the evaluated policy as a table.
        error_bound: A proven bound on the error of every entry of `gain`. With limits, it bounds
            the distance of `start_gain` from the constrained optimum instead.
        converged: Whether `error_bound` meets the requested tolerance.
        duration: The name of the measure that holds the duration of each step, if any.
        prices: The Lagrange multiplier of each constrained measure, by name: the gain added per
            unit by which its limit is relaxed.
    """

    model: Model
    gain: Floats
    policy: TabularPolicy
    error_bound: float
    converged: bool
    _task: Task = field(compare=False)
    duration: str | None = None
    prices: dict[str, float] = field(default_factory=dict)
    _tolerance: float = DEFAULT_TOLERANCE
    _constraints: tuple[Constraint, ...] = ()

    _VALUE_NAME = "gain"

    @cached_property
    def start_gain(self) -> float:
        """The expected gain under the start distribution."""
        return compute_start_value(self.model, self.gain)

    @cached_property
    def measure_gains(self) -> dict[str, float]:
        """The long-run average of each measure from the start, in the time unit of `gain`."""
        gains = {}
        for name, outcome_values in self.model.measures.items():
            task = self._task.with_rewards(outcome_values)
            gains[name], _ = compute_start_gain(task, self.policy, self._durations, self._tolerance)
        return gains

    @cached_property
    def bias(self) -> Floats:
        """The policy's expected total of reward minus gain from each state, with shape `(S,)`.

        With `duration`, each step subtracts the gain times its duration. The mean of the bias under
        `shares` is 0 in each recurrent class.
        """
        chain, time_step = build_gain_chain(self._task, self.policy, self._durations)
        bias = time_step * compute_bias(chain, np.append(self.gain, 0.0))
        return bias[:-1] + 0.0  # turns -0.0 into 0.0

    @cached_property
    def shares(self) -> Floats:
        """The long-run state-action frequencies from the start distribution, with shape `(S, A)`.

        With `duration`, they are fractions of time. Terminal states have frequency 0, so the sum is
        the probability of never terminating.
        """
        chain, _ = build_gain_chain(self._task, self.policy, self._durations)
        frequencies = compute_limiting_distribution(chain, np.append(self.model.start, 0.0))
        shares = distribute_over_actions(self._task, self.policy.rules, frequencies[None])
        if self._durations is None:
            return shares
        # The actions of a state share its time in proportion to probability times duration.
        mean_durations = self.model.compute_choice_means(self._durations)
        times = shares * self.model.tabulate_choice_values(mean_durations, 0.0)
        state_times = times.sum(axis=1, keepdims=True)
        return frequencies[:-1, None] * times / np.where(state_times > 0, state_times, 1.0)

    @cached_property
    def _durations(self) -> Floats | None:
        return get_durations(self.model, self.duration)

    def _build_rows(self) -> list[tuple[str, ...]]:
        rows = super()._build_rows()
        try:
            cells = [f"{bias:.6g}" for bias in self.bias[: len(rows) - 1]]
        except OverflowError:  # some state takes over 1e308 steps to reach its recurrent class
            return rows
        return [
            (*row[:-1], cell, row[-1]) for row, cell in zip(rows, ["bias", *cells], strict=True)
        ]

    def _get_state_values(self, t: int) -> Floats:
        return self.gain

    def _format_summary(self) -> list[str]:
        unit = format_time_unit(self.duration)
        lines = [
            f"start gain {self.start_gain:.10g} per {unit} (error at most {self.error_bound:.2g})"
        ]
        gains = {name: gain for name, gain in self.measure_gains.items() if name != self.duration}
        if gains:
            lines += format_measure_table("gain", gains, self.prices, self._constraints)
        return lines


def format_time_unit(duration: str | None) -> str:
    """Return the unit of a gain, as it follows the word "per"."""
    return "step" if duration is None else f"unit of {format_label(duration)}"


def average_reward(
    problem: Problem,
    policy: PolicyLike | None = None,
    *,
    duration: str | None = None,
    at_most: Mapping[str, float] = NO_LIMITS,
    at_least: Mapping[str, float] = NO_LIMITS,
    tolerance: float = DEFAULT_TOLERANCE,
    progress: bool = False,
) -> AverageReward:
    """Compute the optimal long-run average reward (the gain), or that of a given policy.

    The model may have any chain structure, so the gain can differ between states. The discount and
    the env's time limit are ignored. A terminal state has the gain 0.

    A limit applies to a measure's expected gain from the start distribution. The optimal policy is
    then stochastic in general.

    Args:
        problem: A Gymnasium env, a `Model`, or an object that implements `MDP`.
        policy: The stationary policy to evaluate, in any form that `score` accepts. None computes
            an optimal policy.
        duration: The name of a measure that holds the duration of each step. All gains are then
            per unit of that measure, as in a semi-Markov process. None counts steps.
        at_most: Upper limits on the gains of measures, by name, as in `constrained`.
        at_least: Lower limits, by name.
        tolerance: The allowed error, relative to the largest absolute gain or, where rewards of
            both signs cancel, to the policy's rewards. With limits, it is as in `constrained`.
        progress: Whether to show a progress bar on standard error.

    Returns:
        The gains and the policy. If `tolerance` is not met, `converged` is False and an
            `AccuracyWarning` is issued.

    Raises:
        ModelError: A measure is unknown, an action has no positive mean duration, no policy meets
            the limits, or no finite model can be extracted from the env.
        UndefinedValueError: No stationary policy is found that attains the constrained optimum.
            This requires a model in which some policy has several recurrent classes or terminates.
        ValueError: Another argument is invalid, or limits are combined with `policy`.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> rows = [("a", "move", "b", 1, 1), ("b", "move", "a", 1, 3)]
        >>> result = mdp_agents.average_reward(mdp_gym.from_transitions(rows, start="a"))
        >>> round(result.start_gain, 9), result.bias.round(9).tolist()
        (2.0, [-0.5, 0.5])
        >>> rows = [("on", "slow", "on", 1, 2, 2, 0), ("on", "fast", "on", 1, 3, 1, 1)]
        >>> model = mdp_gym.from_transitions(rows, start="on", measures=["hours", "wear"])
        >>> result = mdp_agents.average_reward(model, duration="hours", at_most={"wear": 0.25})
        >>> round(result.start_gain, 9), round(result.measure_gains["wear"], 9)
        (1.5, 0.25)
    """
    tolerance = check_tolerance(tolerance)
    constraints = parse_limits(at_most, at_least)
    if constraints and policy is not None:
        raise ValueError(
            "at_most and at_least apply only if policy is None. To check the limits for a given "
            "policy, read measure_gains"
        )
    names = [constraint.measure for constraint in constraints] + [duration]
    measures = tuple(name for name in dict.fromkeys(names) if name is not None)
    policy = None if policy is None else as_policy(policy)
    uses_action_masks = policy is not None and policy.uses_action_masks
    task = resolve_task(problem, masked=uses_action_masks, measures=measures, progress=progress)
    task = replace(task, discount=1.0, time_limit=None)
    if constraints:
        return _compute_constrained_gain(task, constraints, tolerance, progress, duration)
    return compute_average_reward(task, policy, tolerance, progress, duration)


def _compute_constrained_gain(
    task: Task,
    constraints: tuple[Constraint, ...],
    tolerance: float,
    progress: bool,
    duration: str | None,
) -> AverageReward:
    outcome_amounts = build_outcome_amounts(task.model, constraints)
    subproblem = AverageSubproblem(task, outcome_amounts, get_durations(task.model, duration))
    with append_hint(_FINITE_CRITERION_HINT), show_progress_bar("planning", progress) as report:
        optimum = solve_constrained(subproblem, constraints, tolerance, report)
    result = compute_average_reward(task, optimum.policy, tolerance / 10, duration=duration)
    error_bound, converged = optimum.certify_value(result.start_gain, result.error_bound)
    return replace(
        result,
        error_bound=error_bound,
        converged=converged and result.converged,
        prices=optimum.prices,
        _constraints=constraints,
    )


def compute_average_reward(
    task: Task,
    policy: Policy | None,
    tolerance: float = DEFAULT_TOLERANCE,
    progress: bool = False,
    duration: str | None = None,
) -> AverageReward:
    """Compute the gain of `policy` on a resolved `task`, or the optimal gain if it is None."""
    options = build_solver_options(None, tolerance)
    tabular_policy = None if policy is None else to_tabular_policy(task, policy)
    durations = get_durations(task.model, duration)
    if tabular_policy is None:
        mdp = task.build_sparse_mdp()
        if durations is not None:
            mdp, _ = uniformize_mdp(mdp, task.model.compute_choice_means(durations))
    else:
        mdp, _ = build_gain_chain(task, tabular_policy, durations)
    with show_progress_bar("planning" if policy is None else "evaluating", progress) as report:
        result = solve_average_reward(mdp, options._replace(report=report))
    if not result.converged:
        warn_inaccurate(result.error_bound)
    if tabular_policy is None:
        result_policy = build_policy_from_choices(task, result.choices)
    else:
        result_policy = attach_task_labels(task, tabular_policy)
    return AverageReward(
        model=task.model,
        gain=result.gain[:-1] + 0.0,  # drops the sink, and turns -0.0 into 0.0
        policy=result_policy,
        error_bound=result.error_bound,
        converged=result.converged,
        _task=task,
        duration=duration,
        _tolerance=tolerance,
    )

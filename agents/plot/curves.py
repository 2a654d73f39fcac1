"""Convergence plots of iterative planners and of Monte Carlo estimates."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from mdp_gym.utils.argument_checks import check_count

from ..planning.episode_statistics import EpisodeStatistics
from ..planning.solution import Solution
from ..planning.trace import Trace
from ..policies.adapters import PolicyLike, as_policy
from ..simulation.estimates import Estimate, SampleMoments
from ..simulation.monte_carlo import compute_exact_variance, split_rollouts
from ..simulation.rollout import DEFAULT_MAX_STEPS
from ..simulation.samplers import make_task_sampler
from ..task import Problem, resolve_task
from .style import ACCENT_COLOR, PRIMARY_COLOR, ensure_axes

_MAX_MARKERS = 150  # a longer convergence curve is drawn as a plain line
_MIN_SAMPLE_SIZE = 10  # of the first plotted estimate
_MAX_ESTIMATES = 200


def convergence(trace_or_solution: Trace | Solution, *, ax: Axes | None = None) -> Axes:
    """Plot the maximum change of a value in each iteration, on a logarithmic scale.

    Iterations that change no value are marked on the bottom edge. If the run did not converge, the
    title says so.

    Args:
        trace_or_solution: The result of `trace` or of a planner.
        ax: The axes to draw on. None creates a figure.

    Returns:
        The axes.

    Raises:
        ValueError: `trace_or_solution` is neither a `Trace` nor a `Solution`.

    Examples:
        >>> from mdp_agents import plot, trace
        >>> from mdp_gym import FlakyTramMDP
        >>> plot.convergence(trace(FlakyTramMDP())).get_yscale()
        'log'
    """
    if not isinstance(trace_or_solution, Trace | Solution):
        raise ValueError(
            "trace_or_solution must be the result of trace() or of a planner, "
            f"got {type(trace_or_solution).__name__}"
        )
    distances = trace_or_solution.distances
    iterations = np.arange(1, len(distances) + 1)
    is_positive = distances > 0
    ax = ensure_axes(ax)
    marker = "o" if len(iterations) < _MAX_MARKERS else None
    ax.plot(iterations[is_positive], distances[is_positive], marker=marker, ms=4)
    if not is_positive.any():
        ax.set_ylim(0.1, 10)
    if not is_positive.all():
        # A logarithmic scale cannot show 0, so these markers use axes coordinates for y.
        zero_iterations = iterations[~is_positive]
        y = np.full(len(zero_iterations), 0.02)
        ax.plot(zero_iterations, y, "v", transform=ax.get_xaxis_transform(), label="no change")
        ax.legend()

    is_trace = isinstance(trace_or_solution, Trace)
    unit = "sweep" if is_trace else "iteration"
    if not trace_or_solution.converged:
        cause = "max_iters" if is_trace else "max_iters or rounding error"
        title = f"not converged: stopped by {cause} after {len(iterations):,} {unit}s"
        ax.set_title(title, size=10, color=ACCENT_COLOR)
    ax.set(yscale="log", xlabel=unit, ylabel="maximum value change", xlim=(0, len(iterations) + 1))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.grid(alpha=0.3)
    return ax


def estimates(
    problem: Problem,
    policy: PolicyLike,
    num_rollouts: int = 10_000,
    *,
    seed: int | None = None,
    max_steps: int = DEFAULT_MAX_STEPS,
    discount: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the running Monte Carlo mean, its 95% confidence interval and the exact value.

    For the same arguments, the last point is the result of `monte_carlo_evaluation`.

    Args:
        problem: A Gymnasium env, a `Model`, or an object that implements `MDP`.
        policy: The policy to evaluate.
        num_rollouts: Total number of episodes, at least 2.
        seed: Seed for the episodes. None uses fresh entropy.
        max_steps: Maximum number of steps in an episode, as in `monte_carlo_evaluation`.
        discount: Discount factor in [0, 1]. None uses the model's.
        ax: The axes to draw on. None creates a figure.

    Returns:
        The axes.

    Raises:
        ModelError: An argument is invalid, or `policy` does not match `problem`.
    """
    policy = as_policy(policy)
    task = resolve_task(problem, discount, masked=policy.uses_action_masks)
    num_rollouts = check_count("num_rollouts", num_rollouts, minimum=2)
    exact_value = EpisodeStatistics(task, policy).compute_value()
    sampler = make_task_sampler(task, policy, max_steps)
    variance = compute_exact_variance(task, policy)
    spaced_sizes = np.geomspace(min(_MIN_SAMPLE_SIZE, num_rollouts), num_rollouts, _MAX_ESTIMATES)
    sample_sizes = np.unique(spaced_sizes.round().astype(int))

    running_estimates: list[Estimate] = []
    moments = SampleMoments()
    for rollout_count, seed_sequence in split_rollouts(num_rollouts, seed):
        for batch in sampler.sample_batches(rollout_count, np.random.default_rng(seed_sequence)):
            prefix_sizes = sample_sizes - moments.size
            for size in prefix_sizes[(prefix_sizes > 0) & (prefix_sizes <= len(batch.returns))]:
                prefix = SampleMoments.from_batch(batch._replace(returns=batch.returns[:size]))
                running_estimates.append(moments.merge(prefix).to_estimate(variance))
            moments = moments.merge(SampleMoments.from_batch(batch))

    means = [estimate.mean for estimate in running_estimates]
    lower, upper = np.array([estimate.interval for estimate in running_estimates]).T
    ax = ensure_axes(ax)
    ax.fill_between(
        sample_sizes, lower, upper, color=PRIMARY_COLOR, alpha=0.2, lw=0, label="95% interval"
    )
    ax.plot(sample_sizes, means, color=PRIMARY_COLOR, label="Monte Carlo mean")
    ax.axhline(exact_value, color=ACCENT_COLOR, ls="--", label=f"exact value {exact_value:.6g}")
    ax.set(xscale="log", xlabel="rollouts", ylabel="mean return")
    ax.legend()
    return ax

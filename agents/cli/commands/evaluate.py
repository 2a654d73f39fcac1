"""The `evaluate` subcommand."""

import math
from dataclasses import asdict, replace
from typing import Annotated

from typer import Option

from mdp_gym.utils.text_formatting import format_columns, format_label

from ...criteria.return_distribution import return_distribution
from ...planning.average_reward import compute_average_reward
from ...planning.scoring import Score, compute_optimal_gain, score
from ...policies.tabular import TabularPolicy
from ...simulation.estimates import Estimate
from ...simulation.monte_carlo import monte_carlo_evaluation
from ...simulation.samplers import compute_effective_horizon
from ..average_reward import check_average_options, report_policy_gain
from ..criteria import Criterion
from ..options import (
    AverageOption,
    DurationOption,
    JsonOption,
    ProblemOptions,
    RolloutsOption,
    SeedOption,
)
from ..output import format_estimate, is_interactive, print_json, serialize_distribution
from ..policy_loader import OPTIMAL_POLICY, PolicyOption, load_policy
from ..problem_loader import LoadedProblem

# Expected number of steps over all Monte Carlo rollouts. They take a few seconds.
_MAX_TOTAL_STEPS = 2e8
_MIN_ROLLOUTS = 2  # for a confidence interval
_UNLIMITED_STEPS = 2**62


def run_evaluate(
    options: ProblemOptions,
    policy_name: PolicyOption = OPTIMAL_POLICY,
    seed: SeedOption = 0,
    rollout_count: RolloutsOption = 10_000,
    as_json: JsonOption = False,
    average: AverageOption = False,
    duration: DurationOption = None,
    show_distribution: Annotated[
        bool, Option("--distribution", help="Also show the distribution of the return.")
    ] = False,
    distribution_measure: Annotated[
        str | None,
        Option(
            "--distribution-of",
            metavar="MEASURE",
            help="Also show the distribution of a measure's total.",
        ),
    ] = None,
) -> None:
    """Compare a policy's exact and sampled value with the optimum."""
    if average:
        check_average_options(options)
    if distribution_measure is not None:
        options = replace(options, measures=[*(options.measures or ()), distribution_measure])
    problem = Criterion.from_options(average=average, duration=duration).load_problem(options)
    if average:
        report_policy_gain(problem, policy_name, duration, seed, as_json)
        return
    policy = load_policy(problem, policy_name)
    discount = problem.task.discount
    exact_score = score(problem.planning_env, policy, discount=discount)
    gains = _compute_gains(problem, policy, exact_score)
    estimate = _estimate_value(problem, policy, exact_score, rollout_count, seed)
    distribution = None
    if show_distribution or distribution_measure is not None:
        distribution = return_distribution(
            problem.planning_env,
            policy,
            discount=discount,
            measure=distribution_measure,
            progress=is_interactive(),
        )

    if as_json:
        document = {
            "start_value": exact_score.value,
            **asdict(exact_score),
            "discount": discount,
            **gains,
            "totals": exact_score.totals,
            "monte_carlo": asdict(estimate) if estimate else None,
        }
        if distribution:
            document["distribution"] = serialize_distribution(distribution)
        print_json(document)
        return

    policy_text = format_label(policy_name)
    if time_limit := problem.task.time_limit:
        policy_text += f", truncated after {time_limit:,} steps"
    if estimate:
        estimate_text = f"{format_estimate(estimate)} ({estimate.num_rollouts:,} rollouts)"
    else:
        estimate_text = "skipped: episodes are too long or may never terminate; set --horizon"
    rows = [
        ("policy", policy_text),
        ("exact value", _format_value(exact_score.value, gains.get("gain"))),
        ("Monte Carlo", estimate_text),
        ("optimal value", _format_value(exact_score.optimal_value, gains.get("optimal_gain"))),
        ("regret", f"{exact_score.regret:.6g}"),
        ("termination probability", f"{exact_score.end_probability:.6g}"),
        ("expected steps", f"{exact_score.expected_steps:.6g}"),
    ]
    for measure, total in exact_score.totals.items():
        rows.append((f"total {format_label(measure)}", f"{total:.6g}"))
    print(*format_columns(rows), sep="\n")
    if distribution:
        print(f"\n{distribution}")


def _compute_gains(
    problem: LoadedProblem, policy: TabularPolicy, exact_score: Score
) -> dict[str, float]:
    """Compute the average reward that corresponds to each infinite value, by JSON key."""
    gains = {}
    if math.isinf(exact_score.value):
        gains["gain"] = compute_average_reward(problem.task, policy).start_gain
    if math.isinf(exact_score.optimal_value):
        gains["optimal_gain"], _ = compute_optimal_gain(problem.task)
    return gains


def _estimate_value(
    problem: LoadedProblem, policy: TabularPolicy, exact_score: Score, rollout_count: int, seed: int
) -> Estimate | None:
    """Run up to `rollout_count` rollouts, or return None if even the minimum is too expensive."""
    discount = problem.task.discount
    episode_length = min(exact_score.expected_steps, compute_effective_horizon(discount))
    if not episode_length < _MAX_TOTAL_STEPS / _MIN_ROLLOUTS:
        return None
    max_rollouts = max(int(_MAX_TOTAL_STEPS / max(episode_length, 1)), _MIN_ROLLOUTS)
    return monte_carlo_evaluation(
        problem.planning_env,
        policy,
        min(rollout_count, max_rollouts),
        seed=seed,
        max_steps=_UNLIMITED_STEPS,
        discount=discount,
        progress=is_interactive(),
    )


def _format_value(value: float, gain: float | None) -> str:
    suffix = "" if gain is None else f" (average reward {gain:.10g} per step)"
    return f"{value:.10g}{suffix}"

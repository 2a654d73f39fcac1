"""The `solve` subcommand."""

from pathlib import Path
from typing import Annotated

from typer import Option

from ..average_reward import check_average_options, report_optimal_gain
from ..criteria import Criterion
from ..options import (
    AverageOption,
    DurationOption,
    JsonOption,
    ProblemOptions,
    RolloutsOption,
    SeedOption,
)
from ..output import format_estimate, print_json, serialize_solution
from ..policy_files import check_policy_path, write_policy
from ..rollout_check import run_rollout_check


def run_solve(
    options: ProblemOptions,
    seed: SeedOption = 0,
    rollout_count: RolloutsOption = 1000,
    as_json: JsonOption = False,
    average: AverageOption = False,
    duration: DurationOption = None,
    output: Annotated[
        Path | None, Option(help="Write the policy to this .csv, .tsv or .xlsx file.")
    ] = None,
    at_most: Annotated[
        list[str] | None,
        Option(
            metavar="MEASURE=TOTAL",
            help="Upper bound on a measure's expected total, or gain. Repeatable.",
        ),
    ] = None,
    at_least: Annotated[
        list[str] | None,
        Option(
            metavar="MEASURE=TOTAL",
            help="Lower bound on a measure's expected total, or gain. Repeatable.",
        ),
    ] = None,
    temperature: Annotated[
        float | None, Option(help="Compute the entropy-regularized optimum at this temperature.")
    ] = None,
) -> None:
    """Compute an optimal policy, and run it through env.step."""
    options.check_output_path(output)
    check_policy_path(output)
    if average:
        check_average_options(options)
    criterion = Criterion.from_options(at_most, at_least, temperature, average, duration)
    problem = criterion.load_problem(options)
    if average:
        report_optimal_gain(problem, criterion, output, seed, as_json)
        return

    solution = criterion.solve(problem)
    if output:
        write_policy(solution, output)
    if not as_json:
        print(solution, end="\n\n", flush=True)  # before the rollouts, which may take a while
    check = run_rollout_check(problem, solution, rollout_count, seed)
    if as_json:
        print_json(serialize_solution(solution) | {"rollouts": check.serialize()})
        return
    if estimate := check.estimate:
        noun = "rollout" if estimate.num_rollouts == 1 else "rollouts"
        print(
            f"{estimate.num_rollouts:,} {noun} through env.step: {format_estimate(estimate)}; "
            f"exact {check.exact_value:.6g}"
        )
    if check.note:
        print(check.note)

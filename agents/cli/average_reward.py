"""The `--average` mode of `solve` and `evaluate`."""

import math
from contextlib import suppress
from pathlib import Path

from mdp_gym.utils.text_formatting import format_columns, format_label

from ..planning.average_reward import AverageReward, average_reward, format_time_unit
from ..simulation.rollout import rollout
from ..task import Task
from .criteria import Criterion
from .options import ProblemOptions
from .output import is_interactive, print_json, serialize_gains, serialize_policy
from .policy_files import write_policy
from .policy_loader import OPTIMAL_POLICY, load_policy
from .problem_loader import LoadedProblem

_ROLLOUT_STEPS = 20_000


def check_average_options(options: ProblemOptions) -> None:
    """Raise `ValueError` if `options` conflict with `--average`."""
    if options.discount not in (None, 1) or options.horizon:
        raise ValueError(
            "--average is undiscounted and has an infinite horizon; omit --discount and --horizon"
        )


def report_optimal_gain(
    problem: LoadedProblem, criterion: Criterion, output: Path | None, seed: int, as_json: bool
) -> None:
    """Maximize the average reward, print the result, and write the policy to any `output`."""
    result = average_reward(
        problem.planning_env,
        duration=criterion.duration,
        at_most=criterion.at_most,
        at_least=criterion.at_least,
        progress=is_interactive(),
    )
    if output:
        write_policy(result, output)
    if not as_json:
        print(result, end="\n\n", flush=True)
    sampled_gain = _sample_gain(problem, result, seed)
    if as_json:
        document = _serialize_result(result, sampled_gain) | serialize_policy(result)
        if result.prices:
            document["prices"] = result.prices
        print_json(document)
    else:
        print(
            f"one rollout of {_ROLLOUT_STEPS:,} steps through env.step: {sampled_gain:.6g} "
            f"per {format_time_unit(result.duration)}"
        )


def report_policy_gain(
    problem: LoadedProblem, policy_name: str, duration: str | None, seed: int, as_json: bool
) -> None:
    """Print a policy's average reward, a sampled estimate of it, the optimum and the regret."""
    optimum = average_reward(problem.planning_env, duration=duration, progress=is_interactive())
    result = optimum
    if policy_name != OPTIMAL_POLICY:
        policy = load_policy(problem, policy_name)
        result = average_reward(
            problem.planning_env, policy, duration=duration, progress=is_interactive()
        )
    difference = optimum.start_gain - result.start_gain
    regret = difference if difference > optimum.error_bound + result.error_bound else 0.0
    sampled_gain = _sample_gain(problem, result, seed)
    if as_json:
        comparison = {"optimal_gain": optimum.start_gain, "regret": regret}
        print_json(_serialize_result(result, sampled_gain) | comparison)
        return
    rows = [
        ("policy", format_label(policy_name)),
        ("average reward", f"{result.start_gain:.10g}"),
        (f"one rollout of {_ROLLOUT_STEPS:,} steps", f"{sampled_gain:.6g}"),
        ("optimal average reward", f"{optimum.start_gain:.10g}"),
        (f"regret per {format_time_unit(duration)}", f"{regret:.6g}"),
    ]
    for measure, gain in result.measure_gains.items():
        if measure != duration:
            rows.append((f"average {format_label(measure)}", f"{gain:.6g}"))
    print(*format_columns(rows), sep="\n")


def _sample_gain(problem: LoadedProblem, result: AverageReward, seed: int) -> float:
    """Return the mean reward of one rollout with no time limit, counting 0 after termination."""

    def sample_rewards(task: Task) -> list[float]:
        episode = rollout(task.make_env(), result.policy, seed=seed, max_steps=_ROLLOUT_STEPS)
        return [step.reward for step in episode.steps]

    task = problem.task
    gain = math.fsum(sample_rewards(task)) / _ROLLOUT_STEPS
    if result.duration is None or gain == 0:
        return gain
    # The same seed gives the same trajectory.
    durations = sample_rewards(task.with_rewards(task.model.get_measure(result.duration)))
    return gain * len(durations) / math.fsum(durations) if any(durations) else math.nan


def _serialize_result(result: AverageReward, sampled_gain: float) -> dict[str, object]:
    document = serialize_gains(result.model, result.gain) | {
        "start_gain": result.start_gain,
        "error_bound": result.error_bound,
        "converged": result.converged,
        "sampled_gain": sampled_gain,
        "measure_gains": result.measure_gains,
    }
    with suppress(OverflowError):
        document["bias"] = result.bias.tolist()
    return document

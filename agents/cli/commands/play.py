"""The `play` subcommand."""

import math
from typing import Annotated

from typer import Option

from mdp_gym import MDPEnv, Step
from mdp_gym.envs.space_mapping import make_label
from mdp_gym.utils.text_formatting import format_label
from mdp_gym.utils.type_aliases import Env

from ...planning.average_reward import compute_average_reward
from ...planning.episode_statistics import EpisodeStatistics
from ...simulation.rollout import get_state_label, iterate_steps, utility
from ..options import JsonOption, ProblemOptions, SeedOption
from ..output import is_interactive, print_json, strip_ansi_colors
from ..policy_loader import OPTIMAL_POLICY, PolicyOption, load_policy
from ..problem_loader import load_problem


def run_play(
    options: ProblemOptions,
    policy_name: PolicyOption = OPTIMAL_POLICY,
    seed: SeedOption = 0,
    max_steps: Annotated[
        int, Option(min=1, help="Truncate the episode after this many steps.")
    ] = 200,
    as_json: JsonOption = False,
) -> None:
    """Run one episode, and print each step."""
    problem = load_problem(options, render_mode="ansi")
    policy = load_policy(problem, policy_name)
    env = problem.env
    observation, _ = env.reset(seed=seed)
    start_label = make_label(get_state_label(env, observation))
    if not as_json:
        _print_with_frame(f"start in {format_label(start_label)}", env)

    steps: list[Step] = []
    terminated = True  # an episode that starts in a terminal state has no steps
    for step, terminated, _ in iterate_steps(env, observation, policy, max_steps):  # noqa: B007
        step = step._replace(action=make_label(step.action), state=make_label(step.state))
        steps.append(step)
        if not as_json:
            transition = f"{format_label(step.action)} -> {format_label(step.state)}"
            _print_with_frame(f"{len(steps):>4}  {transition}, reward {step.reward:g}", env)
    episode_return = utility((step.reward for step in steps), problem.task.discount)

    if not as_json:
        status = "terminated" if terminated else "was truncated"
        print(f"The episode {status} after {len(steps):,} steps, with return {episode_return:.6g}.")
        return
    start_value = EpisodeStatistics(problem.task, policy).compute_value()
    document = {
        "start": start_label,
        "steps": [step._asdict() for step in steps],
        "utility": episode_return,
        "terminated": terminated,
        "start_value": start_value,
    }
    if math.isinf(start_value):
        document["gain"] = compute_average_reward(problem.task, policy).start_gain
    print_json(document)


def _print_with_frame(line: str, env: Env) -> None:
    """Print `line` and the env's text frame. The frame of an `MDPEnv` would only repeat `line`."""
    print(line)
    if env.render_mode == "ansi" and not isinstance(env.unwrapped, MDPEnv):
        frame = str(env.render())
        print(frame if is_interactive() else strip_ansi_colors(frame))

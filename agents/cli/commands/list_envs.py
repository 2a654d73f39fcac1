"""The `list` subcommand."""

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from mdp_gym import MDPEnv, problems
from mdp_gym.utils.text_formatting import format_columns

from ..options import JsonOption
from ..output import print_json


def run_list(as_json: JsonOption = False) -> None:
    """List the envs that mdp-gym registers, with their default sizes."""
    specs = [spec for spec in gym.registry.values() if _is_built_in(spec)]
    summaries = {
        spec.id: _summarize_env(spec) for spec in sorted(specs, key=lambda spec: spec.name)
    }
    if as_json:
        print_json(summaries)
        return
    rows: list[tuple[str, ...]] = [("id", "states", "actions", "discount", "time limit")]
    for env_id, summary in summaries.items():
        cells = ("none" if value is None else f"{value:g}" for value in summary.values())
        rows.append((env_id, *cells))
    print(*format_columns(rows, right_aligned=range(1, 5)), sep="\n")


def _is_built_in(spec: EnvSpec) -> bool:
    return isinstance(spec.entry_point, str) and spec.entry_point.startswith(problems.__name__)


def _summarize_env(spec: EnvSpec) -> dict[str, float | None]:
    env = gym.make(spec).unwrapped
    assert isinstance(env, MDPEnv)
    return {
        "num_states": env.model.num_states,
        "num_actions": env.model.num_actions,
        "discount": env.model.discount,
        "time_limit": spec.max_episode_steps,
    }

"""The `list` subcommand."""

import json

from mdp_agents.cli import run_command


def test_list_shows_every_built_in_env(capsys):
    assert run_command(["list", "--json"]) == 0
    summaries = json.loads(capsys.readouterr().out)
    assert len(summaries) == 13
    expected = {"num_states": 6, "num_actions": 2, "discount": 1, "time_limit": 20}
    assert summaries["mdp_gym/RiverSwim-v0"] == expected

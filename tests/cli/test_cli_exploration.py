"""The commands explore an env that has no transition table."""

import pytest

from mdp_agents import cli


@pytest.mark.slow
def test_explore_options_are_accepted(capsys):
    command = "solve FlakyTram-v0 --option state=9 --layouts 0-2,5 --ignore render_mode --json"
    assert cli.run_command(command.split()) == 0
    assert '"start_value": -1.0' in capsys.readouterr().out


@pytest.mark.parametrize(
    ("command", "expected_output"),
    [
        pytest.param("solve", "-0.0431131", marks=pytest.mark.slow),
        ("evaluate", "-0.0431131"),
        ("play", "terminated"),
        ("solve --average --json", '"gain": 0'),
    ],
)
def test_command_explores_env_without_table(command, expected_output, capsys):
    assert cli.run_command([*command.split(), "Blackjack-v1"]) == 0
    assert expected_output in capsys.readouterr().out

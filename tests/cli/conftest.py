"""Fixtures for the command-line tests."""

import json
import shutil

import pytest
from examples import DATA_DIRECTORY

import mdp_gym
from mdp_agents import cli


@pytest.fixture
def run_cli(capsys, tmp_path, monkeypatch):
    """Return a function that runs a command in a directory with commute.csv and dice.npz.

    The function returns the parsed JSON if the command has `--json`, standard error if
    `expect_failure` is set, and otherwise standard output.
    """
    monkeypatch.chdir(tmp_path)
    shutil.copy(DATA_DIRECTORY / "commute.csv", tmp_path)
    mdp_gym.save(mdp_gym.DiceGameMDP().model, "dice.npz")

    def run_command(command, *, expect_failure=False):
        exit_status = cli.run_command(command.split())
        captured = capsys.readouterr()
        assert bool(exit_status) == expect_failure, captured.err
        if "--json" in command:
            return json.loads(captured.out, parse_constant=pytest.fail)
        return captured.err if expect_failure else captured.out

    return run_command

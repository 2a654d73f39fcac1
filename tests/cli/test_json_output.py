"""Tests of the JSON that the command line prints."""

import json
from pathlib import Path

import numpy as np

from mdp_agents.cli import run_command
from mdp_agents.cli.output import print_json


def test_numpy_values_keep_their_json_type(capsys):
    print_json({"a": np.True_, "b": [(np.int64(3), np.float32("inf"))], "c": np.array([0.5])})
    assert capsys.readouterr().out == '{"a": true, "b": [[3, "inf"]], "c": [0.5]}\n'


def test_converged_is_boolean_under_average_reward(capsys):
    path = Path(__file__).parents[2] / "docs" / "inventory.csv"
    assert run_command(["solve", str(path), "--average", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["converged"] is True

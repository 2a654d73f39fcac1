"""Tests of Python objects as sources, and of the options for measures and other criteria."""

import json
from pathlib import Path

import dice_with_cost
import numpy as np
import pytest

from mdp_agents.cli import run_command

DICE_SOURCE = "dice_with_cost:DiceWithCost"
REPAIRS_PATH = str(Path(__file__).parents[2] / "docs" / "repairs.csv")


@pytest.fixture
def run_json(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_json(command, *arguments):
        assert run_command([*command.split(), *arguments, "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    return run_json


def test_class_source_with_argument(run_json):
    assert run_json(f"solve {DICE_SOURCE} --set bonus=1")["start_value"] == pytest.approx(15)


def test_function_source_by_file_path(run_json):
    source = f"{dice_with_cost.__file__}:build_dice_from_matrices"
    assert run_json("solve", source)["start_value"] == pytest.approx(12)


@pytest.mark.parametrize("horizon_option", ["", "--horizon 9"])
def test_constrained_policy_round_trip(run_json, horizon_option):
    source = f"{DICE_SOURCE} --measure cost {horizon_option}"
    solution = run_json(f"solve {source} --at-most cost=5/2 --output policy.csv")
    assert solution["start_value"] == pytest.approx(11)
    assert solution["prices"]["cost"] == pytest.approx(0.4)
    evaluation = run_json(f"evaluate {source} --policy policy.csv --distribution")
    assert evaluation["distribution"]["mean"] == pytest.approx(11)
    assert evaluation["totals"]["cost"] == pytest.approx(2.5)


def test_average_reward_with_duration_and_limit_round_trip(run_json):
    options = "--average --duration hours --measure failures"
    solution = run_json(f"solve {options} --at-most failures=1/200 --output p.csv", REPAIRS_PATH)
    # A cycle that services the machine earns 250 in 44 hours. One that fails earns 540 in 236/3.
    price = (540 / (236 / 3) - 250 / 44) * 236 / 3
    assert solution["start_gain"] == pytest.approx(250 / 44 + price / 200)
    assert solution["prices"] == pytest.approx({"failures": price})
    assert solution["sampled_gain"] == pytest.approx(solution["start_gain"], rel=0.05)
    assert len(solution["bias"]) == 3
    evaluation = run_json(f"evaluate {options} --policy p.csv", REPAIRS_PATH)
    assert evaluation["measure_gains"] == pytest.approx({"failures": 1 / 200, "hours": 1})
    assert evaluation["optimal_gain"] == pytest.approx(540 / (236 / 3))


def test_distribution_of_measure(run_json):
    evaluation = run_json(f"evaluate {DICE_SOURCE} --distribution-of cost")
    assert evaluation["distribution"]["mean"] == pytest.approx(evaluation["totals"]["cost"])


def test_temperature_option(run_json):
    solution = run_json("solve DiceGame-v0 --temperature 1 --horizon 1")
    assert solution["start_value"] == pytest.approx(np.logaddexp(10, 4))
    assert solution["rollouts"]["exact"] < 10


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("dice_with_cost:Nothing", "has no Nothing"),
        (f"{DICE_SOURCE} --set size=1", "cannot be called"),
        ("DiceGame-v0 --at-most cost=1", "no measure 'cost'"),
        ("DiceGame-v0 --at-most 1", "MEASURE=TOTAL"),
        ("DiceGame-v0 --duration hours", "--duration requires --average"),
        ("DiceGame-v0 --average --temperature 1", "--temperature cannot be combined"),
    ],
)
def test_invalid_arguments_are_reported(capsys, arguments, message):
    assert run_command(["solve", *arguments.split()]) == 1
    assert message in capsys.readouterr().err

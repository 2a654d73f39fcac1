"""Tests of the subcommands' output."""

from pathlib import Path

import pytest
from examples import PROJECT_ROOT
from pytest import approx  # noqa: PT013

import mdp_gym
from mdp_agents.planning import result_validation


def test_version_option_prints_package_version(run_cli):
    assert run_cli("--version") == f"mdp-gym {mdp_gym.__version__}\n"


@pytest.mark.parametrize("command", ["solve", "evaluate", "play", "plot", "learn"])
def test_help_lists_command_and_its_problem_options(run_cli, command):
    assert command in run_cli("")
    assert "--discount" in run_cli(f"{command} --help")


def test_solve_prints_policy_and_rollout_estimate(run_cli):
    lines = run_cli("solve FlakyTram-v0").splitlines()
    assert lines[5].split() == ["5", "-3.33333", "tram"]
    assert lines[-1].startswith("1,000 rollouts through env.step: mean -7.")
    assert lines[-1].endswith("exact -7.33333")


@pytest.mark.parametrize(
    ("source", "expected_value"),
    [
        ("FlakyTram-v0", -22 / 3),
        ("FlakyTram-v0 --set num_locs=1", 0),
        ("FlakyTram-v0 --set num_locs=1e3 --set failure_prob=2/5 --start 500", -10 / 3),
        ("DiceGame-v0 --horizon 2", 32 / 3),
        pytest.param(
            "FrozenLake-v1 --set is_slippery=false --discount 0.5", 0.5**5, marks=pytest.mark.slow
        ),
        ("commute.csv --end office --start café", -10),
        ("dice.npz --discount 0", 10),
    ],
)
def test_commands_agree_on_start_value(run_cli, source, expected_value):
    solve_result = run_cli(f"solve {source} --json --rollouts 50 --output policy.csv")
    evaluate_result = run_cli(f"evaluate {source} --json --policy policy.csv")
    play_result = run_cli(f"play {source} --json")
    for result in (solve_result, evaluate_result, play_result):
        assert result["start_value"] == approx(expected_value)
    assert evaluate_result["regret"] == approx(0, abs=1e-12)
    assert evaluate_result["monte_carlo"]["mean"] == approx(expected_value, abs=0.1)
    assert play_result["terminated"]
    run_cli(f"plot {source} --kind values")
    assert Path("values.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("kind", ["graph", "policy", "convergence", "estimates", "distribution"])
@pytest.mark.slow
def test_plot_writes_svg(run_cli, kind):
    run_cli(f"plot DiceGame-v0 --kind {kind} --policy always_stay --output figure.svg")
    assert "<svg" in Path("figure.svg").read_text()


def test_commands_report_nonterminating_episodes(run_cli):
    source = "DiceGame-v0 --set end_prob=0"
    assert "may never terminate" in run_cli(f"solve {source}")
    assert "did not terminate" in run_cli(f"solve {source} --discount 0.75")
    assert "may never terminate" in run_cli(f"evaluate {source}")
    assert "truncated after 3 steps" in run_cli(f"play {source} --max-steps 3")
    assert run_cli(f"solve {source} --json")["start_value"] == "inf"


def test_solve_compares_rollouts_with_time_limited_value(run_cli):
    result = run_cli("solve FrozenLake-v1 --json --rollouts 10")
    assert result["start_value"] == approx(14 / 17)
    assert result["rollouts"]["exact"] == approx(0.740165)


def test_evaluate_prints_exact_value(run_cli):
    output = run_cli("evaluate FlakyTram-v0 --policy tram-if-possible")
    assert "exact value -12 " in " ".join(output.split())


def test_play_prints_each_step(run_cli):
    assert "9  walk -> 10, reward -1" in run_cli("play FlakyTram-v0 --policy always_walk")


def test_commands_report_average_reward(run_cli):
    source = PROJECT_ROOT / "docs" / "inventory.csv"
    assert "-2.9 per step" in run_cli(f"solve {source} --average --output policy.csv")
    for command in (
        "solve",
        "solve --average",
        "play",
        "evaluate --policy policy.csv",
        "evaluate --average",
    ):
        assert run_cli(f"{command} {source} --json")["gain"] == approx(-2.9)
    result = run_cli(f"evaluate {source} --average --policy always_0 --json")
    assert result["regret"] == approx(1.1)
    message = run_cli(f"solve {source} --average --discount 0.5", expect_failure=True)
    assert "omit --discount" in message


def test_evaluate_computes_optimum_once(run_cli, monkeypatch):
    solved_mdps = []
    original_solve = result_validation.solve_mdp

    def record_solve(mdp, options):
        solved_mdps.append(mdp)
        return original_solve(mdp, options)

    monkeypatch.setattr(result_validation, "solve_mdp", record_solve)
    run_cli("evaluate FlakyTram-v0")
    assert sum(not mdp.is_chain for mdp in solved_mdps) == 1


@pytest.mark.parametrize(
    ("command", "expected_message"),
    [
        ("solve", "Missing argument"),
        ("solve Nope-v0", "neither a file nor"),
        ("solve missing.csv", "missing.csv"),
        ("solve CartPole-v1", "continuous"),
        ("solve commute.csv", "--end"),
        ("solve commute.csv --end office --output commute.csv", "overwrite"),
        ("solve dice.npz --set a=1", "does not apply"),
        ("solve FlakyTram-v0 --set num_locs", "--set must be NAME=VALUE"),
        ("solve FlakyTram-v0 --set stops=3", "stops"),
        ("solve FlakyTram-v0 --set num_locs=0", "num_locs"),
        ("solve FlakyTram-v0 --horizon 0", "equal to 1, got '0'"),
        ("solve FlakyTram-v0 --column reward=r", "--column applies only"),
        ("solve commute.csv --column reward", "ROLE=NAME"),
        ("evaluate DiceGame-v0 --policy best", "always_ACTION; ACTION is one of ['"),
        ("solve FlakyTram-v0 --discount 2", "discount"),
        ("solve FlakyTram-v0 --start 11", "no state 11"),
        ("solve FlakyTram-v0 --layouts 3-1", "--layouts"),
        ("solve FlakyTram-v0 --output missing/policy.csv", "directory"),
        ("evaluate DiceGame-v0 --policy always_walk", "neither a policy file"),
        ("evaluate DiceGame-v0 --policy commute.csv", "line 2: the problem has no state 'home'"),
        ("plot DiceGame-v0 --kind values --shape big", "--shape"),
        ("plot DiceGame-v0 --output figure.xyz", "xyz"),
        ("learn DiceGame-v0 --learner math:pi", "must be a class or a function"),
        ("learn DiceGame-v0 --learner math:Missing", "has no Missing"),
    ],
)
def test_user_error_is_reported_on_one_line(run_cli, command, expected_message):
    [line] = run_cli(command, expect_failure=True).splitlines()
    assert expected_message in line

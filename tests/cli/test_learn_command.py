"""The `mdp-gym learn` command."""

import json

import pytest

from mdp_agents.cli import run_command


@pytest.mark.slow
def test_json_reports_regret_and_figure_is_written(tmp_path, capsys):
    figure_path = tmp_path / "regret.png"
    command = "learn FlakyTram-v0 --learner q-learning --learner ModelBased --seeds 2 --json"
    assert run_command([*command.split(), "--output", str(figure_path)]) == 0
    results = json.loads(capsys.readouterr().out)["learners"].values()
    assert [result["regret"][0][-1] for result in results] == [0, 0]
    assert figure_path.read_bytes().startswith(b"\x89PNG")


def test_ambiguous_learner_prefix_fails():
    assert run_command(["learn", "FlakyTram-v0", "--learner", "model"]) == 1


@pytest.mark.parametrize("plot_kind", ["online-regret", "returns"])
def test_summary_includes_online_regret(tmp_path, capsys, plot_kind):
    figure_path = tmp_path / "curves.png"
    command = "learn DiceGame-v0 --learner ucbvi --learner posterior --episodes 50 --seeds 2"
    assert run_command([*command.split(), "--kind", plot_kind, "--output", str(figure_path)]) == 0
    assert "total online regret" in capsys.readouterr().out


@pytest.mark.slow
def test_env_without_finite_model_reports_returns(tmp_path, capsys):
    figure_path = tmp_path / "returns.png"
    command = ["learn", "CartPole-v1", "--episodes", "5", "--seeds", "1"]
    assert run_command([*command, "--output", str(figure_path)]) == 0
    assert "no exact regret" in capsys.readouterr().out
    assert run_command([*command, "--json"]) == 0
    learners = json.loads(capsys.readouterr().out)["learners"]
    assert list(learners) == ["linear-q-learning", "reinforce"]
    assert len(learners["reinforce"]["returns"][0]) == 5
    assert run_command([*command, "--kind", "regret"]) == 1


def test_features_reach_linear_learners(capsys):
    command = "learn CartPole-v1 --episodes 2 --seeds 1 --features numpy:sum"
    assert run_command(command.split()) == 1
    assert "features must return a nonempty vector" in capsys.readouterr().err
    assert run_command([*command.split(), "--learner", "sarsa"]) == 1
    assert "--features requires" in capsys.readouterr().err


def test_average_reports_optimal_gain(capsys):
    command = "learn mdp_gym/Forest-v0 --average --learner q --episodes 2 --seeds 1 --json"
    assert run_command(command.split()) == 0
    assert json.loads(capsys.readouterr().out)["start_gain"] == pytest.approx(4 * 0.9**2)

"""`compare_learners`: its statistics, its executors, and resuming from saved runs."""

import json
import shutil
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from scipy.stats import trim_mean

import mdp_agents
import mdp_gym
from mdp_agents import Comparison, Curve, QLearning, Sarsa, compare_learners, load_comparison

SAMPLE_DIRECTORY = Path(__file__).parents[1] / "data" / "comparison_version1"


class CountingLearner(Sarsa):
    instance_count = 0
    interrupted_seed = None

    def __init__(self, env, seed):
        if seed == CountingLearner.interrupted_seed:
            CountingLearner.interrupted_seed = None
            raise KeyboardInterrupt
        super().__init__(env, seed)
        CountingLearner.instance_count += 1


def run_comparison(directory=None, learner=Sarsa, problem=None, **options):
    problems = {"tram": problem or gym.make("FlakyTram-v0"), "dice": mdp_gym.DiceGameMDP()}
    options = {"num_episodes": 10, "seeds": 3, "checkpoints": 2} | options
    return compare_learners(problems, {"a": learner}, output_directory=directory, **options)


def build_comparison(final_regrets, random_regret=1.0):
    curves = {
        f"problem {index}": {"a": Curve.from_arrays([1], np.array(regrets, float)[:, None])}
        for index, regrets in enumerate(final_regrets)
    }
    return Comparison(curves, dict.fromkeys(curves, random_regret))


def test_curves_equal_those_of_learning_curve():
    comparison = run_comparison(seeds=[5, 2])
    expected = mdp_agents.learning_curve(
        gym.make("FlakyTram-v0"), Sarsa, 10, seeds=[5, 2], checkpoints=2
    )
    assert comparison.curves["tram"]["a"].to_frame().equals(expected.to_frame())
    assert comparison.random_regrets["dice"] == pytest.approx(12 - 10.5)
    assert comparison.to_frame().seed.tolist() == [5, 5, 2, 2] * 2


@pytest.mark.parametrize(
    "executor_class",
    [ThreadPoolExecutor, pytest.param(ProcessPoolExecutor, marks=pytest.mark.slow)],
)
def test_result_is_independent_of_executor(executor_class):
    with executor_class(2) as executor:
        assert run_comparison(executor=executor).to_frame().equals(run_comparison().to_frame())


def test_interrupted_comparison_resumes(tmp_path):
    CountingLearner.interrupted_seed = 2
    with pytest.raises(KeyboardInterrupt):
        run_comparison(tmp_path, CountingLearner)
    with pytest.raises(FileNotFoundError, match="resume"):
        load_comparison(tmp_path)
    CountingLearner.instance_count = 0
    resumed = run_comparison(tmp_path, CountingLearner)
    assert CountingLearner.instance_count == 6 - 2
    assert resumed.to_frame().equals(run_comparison(learner=CountingLearner).to_frame())
    assert load_comparison(tmp_path).to_frame().equals(resumed.to_frame())


@pytest.mark.parametrize(
    "change",
    [
        {"problem": gym.make("FlakyTram-v0", failure_prob=0.1)},
        {"problem": gym.make("FlakyTram-v0", max_episode_steps=4)},
        {"learner": QLearning},
        {"learner": partial(Sarsa, epsilon=0.9)},
        {"num_episodes": 12},
        {"checkpoints": 5},
        {"discount": 0.5},
        {"max_steps": 2},
        {"metrics": {"q": lambda learner: learner.q_table[0, 0]}},
    ],
)
def test_run_is_not_reused_for_another_setting(tmp_path, change):
    run_comparison(tmp_path)
    assert run_comparison(tmp_path, **change).to_frame().equals(run_comparison(**change).to_frame())
    assert load_comparison(tmp_path).to_frame().equals(run_comparison(**change).to_frame())


def test_unreadable_learner_is_rejected_by_name(tmp_path):
    lock = threading.Lock()
    with pytest.raises(ValueError, match="learner 'a' refers to an object"):
        run_comparison(tmp_path, lambda env, seed: lock and Sarsa(env, seed))


def test_summary_is_interquartile_mean():
    regrets = np.random.default_rng(0).exponential(size=(3, 7))
    summary = build_comparison(regrets, random_regret=2).compute_summary()["a"]
    assert summary.estimate == pytest.approx(trim_mean(regrets.ravel() / 2, 0.25))
    assert summary.interval[0] < summary.estimate < summary.interval[1]


def test_bootstrap_is_stratified():
    assert build_comparison([[0] * 4, [1] * 4]).compute_summary()["a"] == (0.5, (0.5, 0.5))


def test_undefined_regret_counts_as_worst():
    assert build_comparison([[np.nan, 1, 2, 3]]).compute_summary()["a"].estimate == 2.5


def test_problem_that_cannot_be_normalized_is_named():
    comparison = run_comparison(problem=gym.make("mdp_gym/Baird-v0"))
    assert comparison.summarized_problems == ["dice"]
    assert "tram is not summarized" in repr(comparison)


def test_external_learner_joins_summary_and_figure():
    curve = Curve.from_arrays([10], [[0.0], [0.0]])
    comparison = run_comparison().with_learner("$PPO$", {"tram": curve, "dice": curve})
    assert comparison.compute_summary()["$PPO$"].estimate == 0
    summary_axes = mdp_agents.plot.comparison(comparison)
    assert [ax.get_title() for ax in summary_axes.figure.axes] == ["tram", "dice", "summary"]
    assert [label.get_text() for label in summary_axes.get_yticklabels()] == ["a", "$PPO$"]


def test_format_version_1_loads():
    curve = load_comparison(SAMPLE_DIRECTORY).curves["dice"]["SARSA"]
    assert (curve.seeds.tolist(), curve.episodes.tolist()) == ([0, 1], [2, 4])
    assert curve.regret.tolist() == [[2.0, 2.0], [2.0, 2.0]]
    assert curve.returns.tolist() == [[10.0, 10.0, 10.0, 10.0], [10.0, 10.0, 10.0, 10.0]]


def test_corrupt_and_newer_files_are_named(tmp_path):
    shutil.copytree(SAMPLE_DIRECTORY, tmp_path, dirs_exist_ok=True)
    run_path = min(tmp_path.glob("*.npz"))
    run_path.write_bytes(run_path.read_bytes()[:100])
    with pytest.raises(ValueError, match=f"{run_path.name} is corrupt"):
        load_comparison(tmp_path)
    (tmp_path / "comparison.json").write_text(
        json.dumps({"format": "mdp-gym comparison", "version": 2})
    )
    with pytest.raises(ValueError, match="requires a newer mdp-gym"):
        load_comparison(tmp_path)

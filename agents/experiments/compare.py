"""Train every learner on every problem, one resumable run per seed."""

from collections.abc import Generator, Iterable, Mapping
from concurrent.futures import Executor, Future, as_completed
from contextlib import closing
from itertools import chain, product, starmap
from pathlib import Path
from typing import NamedTuple

from mdp_gym import ModelError, __version__
from mdp_gym.envs.wrapper_inspection import get_layers
from mdp_gym.utils.argument_checks import MAX_TABLE_CELLS, check_size
from mdp_gym.utils.progress import show_progress_bar
from mdp_gym.utils.type_aliases import FilePath

from ..learning.curve import Curve
from ..learning.curves import (
    LearnerFactory,
    Metrics,
    TrainingSettings,
    compute_curve,
    parse_training_settings,
)
from ..learning.training_problem import TrainingProblem, resolve_training_problem
from ..policies.factories import build_random_policy
from ..task import Problem
from .comparison import Comparison
from .fingerprints import compute_fingerprint
from .run_files import RunKeys, get_run_path, load_run, save_index, save_run

_KEY_LENGTH = 32  # hexadecimal digits


class _Run(NamedTuple):
    """One learner on one problem with one seed. The first two are names."""

    problem: str
    learner: str
    seed: int


def compare_learners(
    problems: Mapping[str, Problem],
    learners: Mapping[str, LearnerFactory],
    num_episodes: int,
    *,
    seeds: int | Iterable[int] = 10,
    checkpoints: int | Iterable[int] = 100,
    discount: float | None = None,
    average: bool = False,
    max_steps: int | None = None,
    metrics: Metrics | None = None,
    output_directory: FilePath | None = None,
    executor: Executor | None = None,
    progress: bool = False,
) -> Comparison:
    """Compute the learning curve of every learner on every problem.

    A *run* is one learner on one problem with one seed. With `output_directory`, each run is saved
    when it finishes, and a later call reuses it if the problem, the learner's code and arguments,
    the settings and the version of mdp-gym are all the same.

    Args:
        problems: Gymnasium envs, `Model`s or `MDP`s, by name. Each must have a finite model.
        learners: `Learner` classes, or functions of `(env, seed)` that create one, by name.
        num_episodes: Number of training episodes in each run.
        seeds: The seeds, or a count `n` for the seeds `range(n)`.
        checkpoints: As in `learning_curve`.
        discount: As in `learning_curve`.
        average: As in `learning_curve`.
        max_steps: As in `learning_curve`.
        metrics: As in `learning_curve`.
        output_directory: The directory in which to save the runs. It is created if necessary.
        executor: A `concurrent.futures` executor, such as a Dask client's `get_executor()`. None
            runs in the calling thread. The result does not depend on it.
        progress: Whether to show a progress bar on standard error.

    Returns:
        The curves, with their summary.

    Raises:
        ValueError: An argument is invalid, or a saved run is corrupt.
        ModelError: A problem has no finite model, or the results would exceed the memory limit.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> problems = {"dice": mdp_gym.DiceGameEnv(), "tram": mdp_gym.FlakyTramEnv()}
        >>> learners = {"SARSA": mdp_agents.Sarsa}
        >>> comparison = mdp_agents.compare_learners(problems, learners, 50, seeds=3, checkpoints=5)
        >>> comparison.curves["tram"]["SARSA"].regret.shape
        (3, 5)
        >>> comparison.compute_summary()["SARSA"].estimate < 1
        True
    """
    _check_names("problems", problems)
    _check_names("learners", learners)
    # An iterator can be read only once, but the settings are parsed for each learner.
    seeds = list(seeds) if isinstance(seeds, Iterable) else seeds
    checkpoints = list(checkpoints) if isinstance(checkpoints, Iterable) else checkpoints
    settings = {
        name: parse_training_settings(learner, num_episodes, seeds, checkpoints, max_steps, metrics)
        for name, learner in learners.items()
    }
    seed_list = next(iter(settings.values())).seeds
    if len(set(seed_list)) < len(seed_list):
        raise ValueError(f"seeds must be distinct, got {seed_list}")
    run_count = len(problems) * len(learners) * len(seed_list)
    check_size("episodes over all runs", run_count * num_episodes, MAX_TABLE_CELLS // 2)
    runs = list(starmap(_Run, product(problems, learners, seed_list)))
    resolved = {
        name: resolve_training_problem(problem, discount, average=average, progress=progress)
        for name, problem in problems.items()
    }
    random_regrets = {name: _compute_random_regret(name, resolved[name]) for name in problems}

    paths: dict[_Run, Path] = {}
    if output_directory is not None:
        directory = Path(output_directory)
        run_keys = _compute_run_keys(resolved, settings)
        directory.mkdir(parents=True, exist_ok=True)
        save_index(directory, run_keys, random_regrets)
        keys = (key for by_learner in run_keys.values() for key in chain(*by_learner.values()))
        paths = {run: get_run_path(directory, key) for run, key in zip(runs, keys, strict=True)}
    results = {run: load_run(path) for run, path in paths.items() if path.exists()}

    calls = [
        (run, resolved[run.problem], settings[run.learner]) for run in runs if run not in results
    ]
    with (
        show_progress_bar("comparing", progress) as report_progress,
        closing(_train_runs(calls, executor)) as finished,
    ):
        for run, curve in finished:
            if paths:
                save_run(curve, paths[run])
            results[run] = curve
            if report_progress:
                report_progress(len(results), len(runs), 0)
    curves = {
        name: {
            learner: Curve.concatenate(results[_Run(name, learner, seed)] for seed in seed_list)
            for learner in learners
        }
        for name in problems
    }
    return Comparison(curves, random_regrets)


def _check_names(parameter: str, value: object) -> None:
    if (
        not isinstance(value, Mapping)
        or not value
        or not all(isinstance(key, str) for key in value)
    ):
        raise ValueError(f"{parameter} must be a nonempty mapping with names (str) as its keys")


def _compute_random_regret(name: str, problem: TrainingProblem) -> float:
    if problem.reference is None:
        raise ModelError(
            f"problem {name!r} has no finite model, and therefore no exact regret. Approximate it "
            "with mdp_gym.discretize, or compare returns with learning_curve"
        )
    policy = build_random_policy(problem.reference.masked_task)
    return problem.reference.compute_policy_regret(policy, uses_masks=True)


def _train_runs(
    calls: list[tuple[_Run, TrainingProblem, TrainingSettings]], executor: Executor | None
) -> Generator[tuple[_Run, Curve]]:
    """Yield each run as soon as it finishes. On an error, cancel those that have not started."""
    if executor is None:
        yield from starmap(_train_run, calls)
        return
    futures = [executor.submit(_train_run, *arguments) for arguments in calls]
    first_error = None
    try:
        for future in as_completed(futures):
            if future.cancelled():
                continue
            if (error := future.exception()) is None:
                yield future.result()
            elif first_error is None:  # the runs in progress still finish, and are saved
                first_error = error
                _cancel_futures(futures)
    finally:
        _cancel_futures(futures)
    if first_error:
        raise first_error


def _cancel_futures(futures: list[Future[tuple[_Run, Curve]]]) -> None:
    for future in futures:
        future.cancel()


def _train_run(
    run: _Run, problem: TrainingProblem, settings: TrainingSettings
) -> tuple[_Run, Curve]:
    try:
        curve = compute_curve(problem, settings._replace(seeds=[run.seed]), None, progress=False)
    except Exception as error:
        error.add_note(f"in the run of {run.learner!r} on {run.problem!r} with seed {run.seed}")
        raise
    return run, curve


def _compute_run_keys(
    problems: Mapping[str, TrainingProblem], settings: Mapping[str, TrainingSettings]
) -> RunKeys:
    """Return the fingerprint of every run. Names are not part of it, so renaming reuses runs."""
    learner_keys = {
        name: compute_fingerprint(f"learner {name!r}", tuple(value._replace(seeds=[])))
        for name, value in settings.items()
    }
    run_keys: RunKeys = {}
    for name, problem in problems.items():
        problem_key = compute_fingerprint(f"problem {name!r}", _describe_problem(problem))
        run_keys[name] = {
            learner: [
                compute_fingerprint("run", [problem_key, key, seed, __version__])[:_KEY_LENGTH]
                for seed in settings[learner].seeds
            ]
            for learner, key in learner_keys.items()
        }
    return run_keys


def _describe_problem(problem: TrainingProblem) -> list[object]:
    """Return what a learner can observe of `problem`, and what its score depends on."""
    reference = problem.reference
    assert reference is not None
    env = problem.env
    description: list[object] = [
        [type(layer).__qualname__ for layer in get_layers(env)],
        [repr(env.observation_space), repr(env.action_space)],
        [problem.discount, problem.learner_discount, reference.is_average],
    ]
    for task in (reference.task, reference.masked_task):
        model = task.model
        description += [
            [*model.compute_outcome_sources(), model.next_state, model.prob, model.reward],
            [model.terminated, model.start, model.ends, dict(model.measures)],
            [repr(model.states), repr(model.actions), task.time_limit, task.invalid_action_reward],
        ]
        if mapping := task.space_mapping:
            description += [mapping.observations, mapping.observation_indices, mapping.actions]
    return description

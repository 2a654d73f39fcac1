"""Learning curves: training a learner for several seeds, with exact regret at checkpoints."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass
from functools import partial
from numbers import Real
from threading import Event
from typing import Any, NamedTuple

import numpy as np

from mdp_gym.introspection.env_preservation import SharedEnv
from mdp_gym.utils.argument_checks import MAX_TABLE_CELLS, check_count, check_size
from mdp_gym.utils.progress import show_progress_bar
from mdp_gym.utils.text_formatting import format_label
from mdp_gym.utils.type_aliases import Env, Floats, Indices

from ..simulation.executors import map_calls
from ..task import Problem
from .baseline import Baseline
from .compiled_training import CompiledTrainer, has_compiled_trainer
from .curve import Curve
from .learners import Learner
from .online_regret import RegretTracker
from .training import StepTrainer, Trainer, TrainingHistory
from .training_problem import ExactReference, TrainingProblem, resolve_training_problem

type LearnerFactory = Callable[[Env, int], Learner]
"""A learner class, or a function that creates a learner from `(env, seed)`."""

type Metrics = Mapping[str, Callable[[Any], float]]
"""Functions from a learner to a number, by name."""

_DEFAULT_CHECKPOINT_COUNT = 100


def learning_curve(
    problem: Problem,
    learner: LearnerFactory,
    num_episodes: int,
    *,
    seeds: int | Iterable[int] = 10,
    checkpoints: int | Iterable[int] = _DEFAULT_CHECKPOINT_COUNT,
    discount: float | None = None,
    average: bool = False,
    max_steps: int | None = None,
    metrics: Metrics | None = None,
    executor: Executor | None = None,
    progress: bool = False,
) -> Curve:
    """Train a learner once per seed, and compute the exact regret of its policy at checkpoints.

    The built-in baselines run in compiled code if each observation is one state. Any other learner
    runs through `env.step`, and the env's state is restored after each seed.

    An env with no finite model, such as CartPole, has no exact regret. The result then has the
    returns and metrics, its `regret` is NaN, and its `no_regret_reason` says why.

    Args:
        problem: A Gymnasium env, a `Model`, or an object that implements `MDP`.
        learner: A `Learner` class, or a function that is called as `learner(env, seed)`.
        num_episodes: Number of training episodes for each seed.
        seeds: The seeds, or a count `n` for the seeds `range(n)`.
        checkpoints: The episode counts at which to score the policy, or a number of evenly spaced
            checkpoints. `num_episodes` is always included.
        discount: Discount factor of the regrets and returns, in [0, 1]. None uses the model's.
        average: Whether to score by the long-run average reward, for a task that never ends. The
            regret of a policy is then the optimal gain minus its gain.
        max_steps: Number of steps after which a training episode is truncated. None uses the env's
            time limit or, if it has none, the larger of 10,000 and 10 times the number of states.
            If no episode can terminate, it stops earlier, once the discount weight is below 1e-6.
        metrics: Functions from the learner to a number, by name. Each is called at each checkpoint.
        executor: A `concurrent.futures` executor that runs the seeds in parallel. None uses threads
            for the compiled baselines without `metrics`, and the calling thread otherwise.
        progress: Whether to show a progress bar on standard error.

    Returns:
        A `Curve` with the regret at each checkpoint and statistics of each training episode.

    Raises:
        ValueError: An argument is invalid, or `learner` does not create a `Learner`.
        ModelError: The model of `problem` is invalid, or the results would exceed the memory limit.

    Examples:
        >>> import mdp_agents, mdp_gym
        >>> env = mdp_gym.DiceGameEnv()
        >>> curve = mdp_agents.learning_curve(env, mdp_agents.Sarsa, 50, seeds=2, checkpoints=5)
        >>> curve.episodes.tolist()
        [10, 20, 30, 40, 50]
        >>> curve.regret.shape, curve.returns.shape
        ((2, 5), (2, 50))
    """
    settings = parse_training_settings(
        learner, num_episodes, seeds, checkpoints, max_steps, metrics
    )
    resolved = resolve_training_problem(problem, discount, average=average, progress=progress)
    return compute_curve(resolved, settings, executor, progress)


class TrainingSettings(NamedTuple):
    """The validated arguments of `learning_curve` that do not concern the problem."""

    make_learner: LearnerFactory
    episode_count: int
    seeds: list[int]
    checkpoints: Indices
    max_steps: int | None
    metrics: Metrics


def parse_training_settings(
    learner: LearnerFactory,
    num_episodes: int,
    seeds: int | Iterable[int],
    checkpoints: int | Iterable[int] = _DEFAULT_CHECKPOINT_COUNT,
    max_steps: int | None = None,
    metrics: Metrics | None = None,
) -> TrainingSettings:
    """Validate these arguments of `learning_curve`, before any model is extracted."""
    if not callable(learner) or isinstance(learner, Baseline):
        raise ValueError(
            "learner must be a class or a function of (env, seed) that creates a learner, got an "
            f"instance of {type(learner).__name__}"
        )
    if metrics is None:
        metrics = {}
    if not (isinstance(metrics, Mapping) and all(map(callable, metrics.values()))):
        raise ValueError(
            f"metrics must map names to functions of the learner, got {format_label(repr(metrics))}"
        )
    episode_count = check_count("num_episodes", num_episodes)
    seed_list = _parse_seeds(seeds)
    check_size("episodes over all seeds", len(seed_list) * episode_count, MAX_TABLE_CELLS // 2)
    return TrainingSettings(
        make_learner=learner,
        episode_count=episode_count,
        seeds=seed_list,
        checkpoints=parse_checkpoints(checkpoints, episode_count),
        max_steps=None if max_steps is None else check_count("max_steps", max_steps),
        metrics=dict(metrics),
    )


def compute_curve(
    problem: TrainingProblem, settings: TrainingSettings, executor: Executor | None, progress: bool
) -> Curve:
    """Like `learning_curve`, for a resolved `problem` and validated `settings`."""
    reference = problem.reference
    job = _TrainingJob(
        settings=settings,
        reference=reference,
        env=SharedEnv(problem.env),
        discount=problem.discount,
        learner_discount=problem.learner_discount,
        max_steps=settings.max_steps or problem.default_max_steps,
    )
    results = _run_seeds(job, executor, progress)
    return Curve(
        episodes=settings.checkpoints,
        regret=np.stack([result.checkpoint_regrets for result in results]),
        returns=np.stack([result.history.returns for result in results]),
        steps=np.stack([result.history.step_counts for result in results]),
        cut=np.stack([result.history.reached_max_steps for result in results]),
        _online_regret=np.stack([result.history.online_regret for result in results]),
        _online_regret_error=problem.online_regret_error,
        metrics={
            name: np.array([result.metrics[name] for result in results])
            for name in settings.metrics
        },
        is_average=reference is not None and reference.is_average,
        no_regret_reason=problem.online_regret_error if reference is None else None,
        is_approximate=reference is not None and reference.task.model.is_approximate,
        seeds=np.array(settings.seeds),
    )


def _parse_seeds(seeds: int | Iterable[int]) -> list[int]:
    if not isinstance(seeds, Iterable):
        check_size("seeds", check_count("seeds", seeds), MAX_TABLE_CELLS // 100)
        return list(range(seeds))
    seed_list = [check_count("each seed", seed, minimum=0) for seed in seeds]
    check_count("the number of seeds", len(seed_list))
    return seed_list


def parse_checkpoints(checkpoints: int | Iterable[int], num_episodes: int) -> Indices:
    """Return the sorted episode counts of the checkpoints, which end with `num_episodes`."""
    if not isinstance(checkpoints, Iterable):
        checkpoint_count = min(check_count("checkpoints", checkpoints), num_episodes)
        return np.arange(1, checkpoint_count + 1) * num_episodes // checkpoint_count
    episodes = [check_count("each checkpoint", episode, minimum=0) for episode in checkpoints]
    if max(episodes, default=0) > num_episodes:
        raise ValueError(f"checkpoint {max(episodes)} exceeds num_episodes={num_episodes}")
    return np.unique([*episodes, num_episodes])


class _SeedResult(NamedTuple):
    """The result of training with one seed."""

    checkpoint_regrets: Floats
    metrics: dict[str, list[float]]
    history: TrainingHistory


@dataclass(frozen=True)
class _TrainingJob:
    """The inputs that all seeds share. It is pickled if the executor uses other processes.

    Attributes:
        settings: The learner, seeds, checkpoints and metrics.
        reference: The exact reference, or None if the env has no finite model.
        env: The env that is passed to each learner.
        discount: Discount factor of the recorded returns.
        learner_discount: The discount factor of a baseline that was not given its own.
        max_steps: Number of steps after which a training episode is truncated.
    """

    settings: TrainingSettings
    reference: ExactReference | None
    env: SharedEnv
    discount: float
    learner_discount: float
    max_steps: int

    @property
    def is_thread_safe(self) -> bool:
        """Whether only a compiled baseline runs, so that seeds can share `env` without a lock."""
        make_learner = self.settings.make_learner
        learner_class = getattr(make_learner, "func", make_learner)  # Unwrap a `functools.partial`.
        return self._can_compile(learner_class) and not self.settings.metrics

    def run_seed(self, seed: int, on_progress: Callable[[int], None] | None) -> _SeedResult:
        """Train and score one learner, calling `on_progress` with the completed episode count."""
        settings = self.settings
        with nullcontext(self.env.env) if self.is_thread_safe else self.env.acquire() as env:
            learner = self._create_learner(env, seed)
            trainer = self._create_trainer(env, learner, seed)
            history = TrainingHistory.allocate(settings.episode_count)
            episode_count = 0
            regrets = np.full(len(settings.checkpoints), math.nan)
            metrics: dict[str, list[float]] = {name: [] for name in settings.metrics}
            for index, checkpoint in enumerate(settings.checkpoints.tolist()):
                while episode_count < checkpoint:
                    episode_count = trainer.run_episodes(history, episode_count, checkpoint)
                    if on_progress:
                        on_progress(episode_count)
                if self.reference:
                    regrets[index] = self.reference.compute_regret(learner)
                for name, compute_metric in settings.metrics.items():
                    metrics[name].append(_check_metric_value(name, compute_metric(learner)))
            return _SeedResult(checkpoint_regrets=regrets, metrics=metrics, history=history)

    def _can_compile(self, learner_class: object) -> bool:
        if self.reference is None or self.reference.masked_task.nontrivial_mapping:
            return False
        return has_compiled_trainer(learner_class)

    def _create_learner(self, env: Env, seed: int) -> Learner:
        learner = self.settings.make_learner(env, seed)
        for name in ("get_action", "incorporate_feedback", "policy"):
            # Look at the class first, to avoid evaluating the `policy` property.
            if not (hasattr(type(learner), name) or hasattr(learner, name)):
                raise ValueError(
                    f"{type(learner).__name__} does not implement Learner: it has no {name}"
                )
        if isinstance(learner, Baseline):
            is_average = self.reference is not None and self.reference.is_average
            learner.set_objective(self.learner_discount, is_average=is_average)
        return learner

    def _create_trainer(self, env: Env, learner: Learner, seed: int) -> Trainer:
        reference = self.reference
        # With the learner's own seed, the env could draw the same random numbers as the learner.
        env_seed = int(np.random.SeedSequence(seed, spawn_key=(1,)).generate_state(1)[0])
        if reference and self._can_compile(type(learner)):
            assert isinstance(learner, Baseline)
            learner.set_action_masks(reference.masked_task.model.action_mask)
            return CompiledTrainer(
                reference.simulator,
                learner,
                episode_count=self.settings.episode_count,
                max_steps=self.max_steps,
                seed=env_seed,
            )
        tracker = None
        if reference and reference.gap_table:
            tracker = RegretTracker(reference.masked_task, reference.gap_table)
        return StepTrainer(
            env,
            learner,
            discount=self.discount,
            regret_tracker=tracker,
            max_steps=self.max_steps,
            seed=env_seed,
        )


def _check_metric_value(name: str, value: object) -> float:
    number = value.tolist() if hasattr(value, "tolist") else value  # Also converts a tensor.
    if not isinstance(number, Real):
        raise ValueError(
            f"metrics[{name!r}] must return one number, got {format_label(repr(value))}"
        )
    return float(number)


def _run_seeds(job: _TrainingJob, executor: Executor | None, progress: bool) -> list[_SeedResult]:
    """Run `job` for each of its seeds, and return the results in the same order."""
    seeds = job.settings.seeds
    with show_progress_bar("learning", progress) as report_progress, ExitStack() as stack:
        cancelled = Event()
        episode_counts = [0] * len(seeds)

        def record_progress(run_index: int, episode_count: int) -> None:
            episode_counts[run_index] = episode_count
            if cancelled.is_set():
                raise InterruptedError
            if report_progress:
                report_progress(sum(episode_counts), len(seeds) * job.settings.episode_count, 0)

        # The caller's executor may use other processes, so its runs get no callback.
        is_local = executor is None
        if is_local and job.is_thread_safe and len(seeds) > 1:  # The kernel releases the GIL.
            executor = stack.enter_context(ThreadPoolExecutor(os.process_cpu_count()))
        # On an exception, this stops the running threads before the pool waits for them.
        stack.callback(cancelled.set)
        calls = [
            (seed, partial(record_progress, run_index) if is_local else None)
            for run_index, seed in enumerate(seeds)
        ]
        results = []
        for run_index, result in enumerate(map_calls(job.run_seed, calls, executor)):
            record_progress(run_index, job.settings.episode_count)
            results.append(result)
    return results

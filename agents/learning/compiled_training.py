"""The compiled training loop of the built-in baselines, which samples directly from the model.

It consumes random numbers in the same order as `StepTrainer` on an `MDPEnv`, so both produce the
same run.
"""

from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdp_gym.utils.sampling import CategoricalDistribution, build_categorical_distribution
from mdp_gym.utils.type_aliases import Floats, Indices, Mask

from ..engine.core.sparse_mdp import search_cdf
from ..engine.jit.decorators import inline_function
from ..engine.jit.intrinsics import to_signed, to_unsigned
from ..engine.jit.kernel import kernel
from ..simulation.samplers import UNLIMITED_STEPS
from ..task import Task
from . import episodic_kernels, linear_kernels, update_rules
from .baseline import Baseline
from .episodic_kernels import PlannerSettings, PlannerState, create_planner_state
from .episodic_learners import UCBVI, EpisodicBaseline, PosteriorSampling
from .learners import ModelBasedMonteCarlo, ModelFreeMonteCarlo, QLearning, Sarsa
from .linear_kernels import LinearState, create_linear_state
from .linear_learners import LinearBaseline, LinearQLearning, Reinforce
from .suboptimality_gaps import GapTable, get_row_index
from .training import TrainingHistory
from .update_rules import EPSILON, STEP_SIZE, LearnerState


class _Algorithm(IntEnum):
    """The update rule that the kernel applies. The tabular epsilon-greedy ones come first."""

    Q_LEARNING = auto()
    SARSA = auto()
    MODEL_FREE_MONTE_CARLO = auto()
    MODEL_BASED_MONTE_CARLO = auto()
    EPISODIC_PLANNING = auto()
    LINEAR = auto()


class _EpisodeStatus(IntEnum):
    """The effect of an outcome on its episode."""

    RUNNING = 0
    TERMINATED = 1
    TRUNCATED = 2


_ALGORITHM_BY_CLASS: dict[type, _Algorithm] = {
    QLearning: _Algorithm.Q_LEARNING,
    Sarsa: _Algorithm.SARSA,
    ModelFreeMonteCarlo: _Algorithm.MODEL_FREE_MONTE_CARLO,
    ModelBasedMonteCarlo: _Algorithm.MODEL_BASED_MONTE_CARLO,
    PosteriorSampling: _Algorithm.EPISODIC_PLANNING,
    UCBVI: _Algorithm.EPISODIC_PLANNING,
    LinearQLearning: _Algorithm.LINEAR,
    Reinforce: _Algorithm.LINEAR,
}

# Placeholders instead of None, so that the kernel has a single compiled signature.
_EMPTY_GAP_TABLE = GapTable.from_arrays(np.zeros((0, 0)), np.zeros((0, 0, 0)), time_limit=0)
_EMPTY_PLANNER = create_planner_state(
    PlannerSettings(horizon=0), state_count=0, action_count=0, slot_capacity=0
)
_EMPTY_LINEAR_STATE = create_linear_state(0, 0, is_policy_gradient=False)

# The kernel returns to Python after about this many steps, so that Ctrl-C is handled.
_STEPS_PER_INTERRUPT_CHECK = 5_000_000

_OUTCOME_RANGE_DTYPE = np.dtype([("start", np.uint32), ("count", np.uint32)], align=True)
# The episode that is in progress when the kernel returns. There is none if `t` is 0.
_SUSPENDED_EPISODE_DTYPE = np.dtype(
    [
        ("t", np.int64),
        ("state", np.int64),
        ("episode_return", np.float64),
        ("discount_weight", np.float64),
    ],
    align=True,
)


def has_compiled_trainer(learner_class: object) -> bool:
    """Return whether `learner_class` is a built-in baseline. A subclass may override its rules."""
    return isinstance(learner_class, type) and learner_class in _ALGORITHM_BY_CLASS


class SimulatorTables(NamedTuple):
    """A task's model, laid out for sampling transitions by state and action.

    Attributes:
        outcome_ranges: The first outcome and the number of outcomes, by state and action.
        cumulative_probabilities: The cumulative probability of each outcome within its pair.
        next_states: The next state of each outcome.
        rewards: The reward of each outcome.
        statuses: The `_EpisodeStatus` after each outcome.
        start_distribution: The distribution of the initial state.
        is_terminal: The mask of terminal states.
        time_limit: Number of steps in an episode, or `UNLIMITED_STEPS`.
        discount: Discount factor of the recorded returns and regrets.
        gap_table: The suboptimality gaps. It has no rows if the online regret is unavailable.
    """

    outcome_ranges: NDArray[np.void]
    cumulative_probabilities: Floats
    next_states: Indices
    rewards: Floats
    statuses: Indices
    start_distribution: CategoricalDistribution
    is_terminal: Mask
    time_limit: int
    discount: float
    gap_table: GapTable

    @classmethod
    def from_task(cls, task: Task, gap_table: GapTable | None) -> SimulatorTables:
        """Build the tables of `task`."""
        model = task.model
        starts = model.tabulate_choice_values(model.outcome_offsets[:-1], 0)
        outcome_ranges = np.empty(starts.shape, dtype=_OUTCOME_RANGE_DTYPE)
        outcome_ranges["start"] = starts
        outcome_ranges["count"] = model.tabulate_choice_values(np.diff(model.outcome_offsets), 0)
        statuses = np.full(len(model.next_state), _EpisodeStatus.RUNNING, dtype=np.uint8)
        statuses[model.terminated] = _EpisodeStatus.TERMINATED
        if task.space_mapping:
            statuses[task.space_mapping.is_truncating[model.next_state]] = _EpisodeStatus.TRUNCATED
        # Copies are always writeable, so the compiled signature is the same after unpickling.
        return cls(
            outcome_ranges=outcome_ranges,
            cumulative_probabilities=model.cumulative_probabilities.copy(),
            next_states=model.next_state.copy(),
            rewards=model.reward.copy(),
            statuses=statuses,
            start_distribution=build_categorical_distribution(model.start),
            is_terminal=model.ends.copy(),
            time_limit=min(task.time_limit or UNLIMITED_STEPS, UNLIMITED_STEPS),
            discount=task.discount,
            gap_table=gap_table or _EMPTY_GAP_TABLE,
        )


class CompiledTrainer:
    """A `Trainer` for a built-in baseline, which never calls the env."""

    def __init__(
        self,
        simulator: SimulatorTables,
        learner: Baseline,
        *,
        episode_count: int,
        max_steps: int,
        seed: int,
    ) -> None:
        self._simulator = simulator
        self._learner = learner
        self._rates = learner.advance_schedules(episode_count)
        self._max_steps = min(max_steps, UNLIMITED_STEPS)
        self._rng = np.random.default_rng(seed)
        self._suspended_episode = np.zeros(1, dtype=_SUSPENDED_EPISODE_DTYPE)

    def run_episodes(self, history: TrainingHistory, start: int, stop: int) -> int:
        """Run episodes until `stop` is reached, or an interrupt check or deferred update is due."""
        learner = self._learner
        planner = learner.planner_state if isinstance(learner, EpisodicBaseline) else _EMPTY_PLANNER
        linear = (
            learner.linear_state if isinstance(learner, LinearBaseline) else _EMPTY_LINEAR_STATE
        )
        compiled_learner = _CompiledLearner(
            algorithm=_ALGORITHM_BY_CLASS[type(learner)].value,
            learner_state=learner.learner_state,
            planner_state=planner,
            linear_state=linear,
        )
        run = _TrainingRun(
            history=history,
            start=start,
            stop=stop,
            max_steps=self._max_steps,
            rates=self._rates,
            suspended_episode=self._suspended_episode,
        )
        next_episode = _train_learner(
            self._simulator, self._rng, compiled_learner, learner.rng, run
        )
        learner.run_deferred_updates()
        return next_episode


class _CompiledLearner(NamedTuple):
    """The parts of a baseline that the kernel reads and updates."""

    algorithm: int  # The value of an `_Algorithm`.
    learner_state: LearnerState
    planner_state: PlannerState
    linear_state: LinearState


class _TrainingRun(NamedTuple):
    """The episodes that one kernel call should run, and where it records them."""

    history: TrainingHistory
    start: int
    stop: int
    max_steps: int
    rates: Floats  # By episode. The last row applies to all later ones.
    suspended_episode: NDArray[np.void]


@kernel
def _train_learner(
    simulator: SimulatorTables,
    simulator_rng: np.random.Generator,
    learner: _CompiledLearner,
    learner_rng: np.random.Generator,
    run: _TrainingRun,
) -> int:
    """Run episodes from `run.start`, and return the index of the first that is not complete.

    That episode is saved in `run.suspended_episode`, from which the next call resumes it.
    """
    history = run.history
    episode = run.start
    suspended = run.suspended_episode[0]
    t = to_signed(suspended["t"])
    state = to_unsigned(suspended["state"])
    episode_return = suspended["episode_return"]
    discount_weight = suspended["discount_weight"]
    remaining_work = _STEPS_PER_INTERRUPT_CHECK
    step_limit = min(run.max_steps, simulator.time_limit)
    gap_table = simulator.gap_table
    has_gaps = len(gap_table.values) > 0
    while episode < run.stop and remaining_work > 0:
        is_running = True
        regret = history.online_regret[episode]
        if t == 0:
            state = to_unsigned(_sample_start_state(simulator.start_distribution, simulator_rng))
            rates_row = min(episode, len(run.rates) - 1)
            learner.learner_state.rates[EPSILON] = run.rates[rates_row, EPSILON]
            learner.learner_state.rates[STEP_SIZE] = run.rates[rates_row, STEP_SIZE]
            episode_return = 0.0
            discount_weight = 1.0
            is_running = not simulator.is_terminal[state]
        while is_running and t < step_limit and remaining_work > 0:
            if learner.algorithm < _Algorithm.EPISODIC_PLANNING:
                action = to_unsigned(
                    update_rules.select_action(learner.learner_state, state, learner_rng)
                )
            elif learner.algorithm == _Algorithm.LINEAR:
                linear = learner.linear_state
                action = to_unsigned(
                    linear_kernels.select_action(
                        linear, learner.learner_state, to_signed(state), learner_rng.random()
                    )
                )
                remaining_work -= (
                    linear.feature_offsets[1 + to_signed(state)] - linear.feature_offsets[state]
                )
            else:
                planner = learner.planner_state
                if episodic_kernels.needs_new_plan(planner, learner.learner_state, state):
                    episodic_kernels.update_plan(planner, learner.learner_state, learner_rng)
                    remaining_work -= planner.planned_actions.size
                action = to_unsigned(
                    episodic_kernels.get_planned_action(planner, learner.learner_state, state)
                )
            if has_gaps:
                row = to_unsigned(get_row_index(gap_table, t))
                regret += discount_weight * gap_table.gaps[row, state, action]
            outcome = to_unsigned(_sample_outcome(simulator, state, action, simulator_rng))
            reward = simulator.rewards[outcome]
            next_state = to_unsigned(simulator.next_states[outcome])
            status = to_signed(simulator.statuses[outcome])
            is_running = status == _EpisodeStatus.RUNNING
            terminated = status == _EpisodeStatus.TERMINATED
            has_deferred_update = _update_learner(
                learner, state, action, reward, next_state, terminated, learner_rng
            )
            episode_return += discount_weight * reward
            discount_weight *= simulator.discount
            state = next_state
            t += 1
            remaining_work = 0 if has_deferred_update else remaining_work - 1
        history.online_regret[episode] = regret
        if not is_running or t == step_limit:
            reached_max_steps = is_running and t < simulator.time_limit
            if reached_max_steps and has_gaps:
                remaining_value = gap_table.values[get_row_index(gap_table, t), state]
                history.online_regret[episode] += discount_weight * remaining_value
            history.returns[episode] = episode_return
            history.step_counts[episode] = t
            history.reached_max_steps[episode] = reached_max_steps
            _end_episode(learner)
            episode += 1
            t = 0
    suspended["t"] = t
    suspended["state"] = state
    suspended["episode_return"] = episode_return
    suspended["discount_weight"] = discount_weight
    return episode


@inline_function
def _sample_start_state(distribution: CategoricalDistribution, rng: np.random.Generator) -> int:
    state_count = len(distribution.support)
    index = search_cdf(distribution.cumulative_probabilities, 0, state_count, rng.random())
    return to_signed(distribution.support[index])


@inline_function
def _sample_outcome(
    simulator: SimulatorTables, state: int, action: int, rng: np.random.Generator
) -> int:
    outcome_range = simulator.outcome_ranges[state, action]
    start = to_signed(outcome_range["start"])
    outcome_count = to_signed(outcome_range["count"])
    return search_cdf(simulator.cumulative_probabilities, start, outcome_count, rng.random())


@inline_function
def _update_learner(
    learner: _CompiledLearner,
    state: int,
    action: int,
    reward: float,
    next_state: int,
    terminated: bool,
    rng: np.random.Generator,
) -> bool:
    """Apply the learner's update, and return whether `run_deferred_updates` must be called."""
    tables = learner.learner_state
    update_rules.update_zero_reward_successor(tables, state, action, reward, next_state, terminated)
    if learner.algorithm == _Algorithm.Q_LEARNING:
        update_rules.update_q_learning(tables, state, action, reward, next_state, terminated)
    elif learner.algorithm == _Algorithm.SARSA:
        update_rules.update_sarsa(tables, state, action, reward, next_state, terminated, rng)
    elif learner.algorithm == _Algorithm.MODEL_FREE_MONTE_CARLO:
        update_rules.update_monte_carlo(tables, state, action, reward, next_state, terminated)
    elif learner.algorithm == _Algorithm.MODEL_BASED_MONTE_CARLO:
        return update_rules.append_transition(tables, state, action, reward, next_state, terminated)
    elif learner.algorithm == _Algorithm.LINEAR:
        linear_kernels.update_weights(
            learner.linear_state,
            tables,
            to_signed(state),
            to_signed(action),
            reward,
            to_signed(next_state),
            terminated,
        )
    else:
        return episodic_kernels.record_transition(
            learner.planner_state, state, action, reward, next_state, terminated
        )
    return False


@inline_function
def _end_episode(learner: _CompiledLearner) -> None:
    if learner.algorithm == _Algorithm.MODEL_FREE_MONTE_CARLO:
        update_rules.back_up_truncated_episode(learner.learner_state)
    elif learner.algorithm == _Algorithm.EPISODIC_PLANNING:
        episodic_kernels.end_episode(learner.planner_state)
    elif learner.algorithm == _Algorithm.LINEAR:
        linear_kernels.apply_policy_gradient(learner.linear_state, learner.learner_state)

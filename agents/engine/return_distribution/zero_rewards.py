"""Eliminate the transitions that have reward 0 and do not terminate.

Without discounting or a horizon they do not affect the return, but an episode may wait in them for
millions of steps. The reduced chain moves directly to the next event: a nonzero reward or
termination, identified by its reward and next state.
"""

import numpy as np

from mdp_gym.utils.type_aliases import Floats, Indices, Mask

from ..core.options import Options
from ..core.results import SolverResult
from ..core.sparse_mdp import SparseMDP, compute_offsets
from ..strategies.dispatch import solve_mdp
from .process import RewardProcess

# Each event requires one policy evaluation.
_MAX_EVENTS = 1000
_MAX_EVALUATED_OUTCOMES = 50_000_000
_EVALUATION_OPTIONS = Options(tolerance=1e-12, break_ties=False)


def eliminate_zero_rewards(process: RewardProcess) -> tuple[RewardProcess, float]:
    """Return a process with the same return, and a bound on the earth mover's distance to it.

    The process is unchanged unless elimination reduces the work of propagating it.
    """
    mdp = process.mdp
    sink = mdp.num_states - 1
    next_states = np.where(mdp.is_terminal[mdp.next_state], sink, mdp.next_state)
    is_event = (mdp.outcome_reward != 0) | (next_states == sink)
    if not process.is_total_reward or is_event.all():
        return process, 0.0
    # A complex number is a pair that `np.unique` sorts quickly.
    pairs = next_states[is_event] + 1j * mdp.outcome_reward[is_event]
    events, event_indices = np.unique(pairs, return_inverse=True)
    if len(events) > min(_MAX_EVENTS, _MAX_EVALUATED_OUTCOMES / len(is_event)):
        return process, 0.0
    event_states = events.real.astype(np.int64)
    is_source = process.start > 0
    is_source[event_states] = True
    is_source &= ~mdp.is_terminal
    step_count = process.start @ _count_outcomes(mdp, np.ones_like(is_event)).values
    event_count = process.count_rewards() + 1
    if np.count_nonzero(is_source) * len(events) * event_count > len(is_event) * step_count:
        return process, 0.0

    stopping_chain = mdp.with_fields(
        next_state=np.where(is_event, sink, mdp.next_state), may_terminate=True
    )
    probabilities = np.empty((np.count_nonzero(is_source), len(events)))
    errors = np.empty_like(probabilities)
    for index in range(len(events)):
        is_counted = is_event.copy()
        is_counted[is_event] = event_indices == index
        result = _count_outcomes(stopping_chain, is_counted)
        probabilities[:, index] = result.values[is_source]
        errors[:, index] = result.certificate.error[is_source]

    # A misplaced probability moves from the return of its event to that of its source state.
    magnitudes = np.abs(process.tail_estimates) + process.tail_errors
    distances = np.abs(events.imag) + magnitudes[event_states] + magnitudes[is_source, None]
    error_bound = event_count * float((errors * distances).sum(axis=1).max(initial=0))
    chain = _build_event_chain(mdp, is_source, probabilities, event_states, events.imag)
    return process._replace(mdp=chain, choices=chain.get_first_choices()[None]), error_bound


def _count_outcomes(chain: SparseMDP, is_counted: Mask) -> SolverResult:
    """Compute the expected number of outcomes in `is_counted` from each state."""
    rewards = np.add.reduceat(chain.probability * is_counted, chain.outcome_offsets[:-1])
    return solve_mdp(chain.with_rewards(rewards), _EVALUATION_OPTIONS)


def _build_event_chain(
    mdp: SparseMDP, is_source: Mask, probabilities: Floats, next_states: Indices, rewards: Floats
) -> SparseMDP:
    """Return the chain in which source `i` has the event `j` with `probabilities[i, j]`."""
    probabilities = probabilities.clip(min=0)
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    sources, events = np.nonzero(probabilities)
    return mdp.with_fields(
        choice_offsets=compute_offsets(is_source),
        outcome_offsets=compute_offsets(np.bincount(sources)),
        next_state=next_states[events],
        probability=probabilities[sources, events],
        outcome_reward=rewards[events],
        mean_reward=probabilities @ rewards,
        mean_abs_reward=probabilities @ np.abs(rewards),
        may_terminate=True,
        rewards_may_cancel=True,
    )

"""Estimate the work of forward propagation before committing to it."""

import math
from typing import NamedTuple

from .atoms import Limits, propagate_atoms
from .process import RewardProcess

_TRIAL_LIMITS = Limits(atoms_per_state=1, work=3e6, steps=2000)


class Workload(NamedTuple):
    """The size of a forward propagation.

    Attributes:
        step_count: The number of steps.
        outcome_count: The number of outcomes of occupied states, summed over the steps.
    """

    step_count: float
    outcome_count: float


def estimate_workload(process: RewardProcess, max_tail_error: float) -> Workload:
    """Propagate one atom per state, and extrapolate if that does not finish quickly."""
    trial = propagate_atoms(process._replace(report=None), max_tail_error, _TRIAL_LIMITS)
    if trial.distribution:
        return Workload(trial.step_count, trial.work)
    # The probability that an episode continues decays about as exp(-t / mean length).
    decay_steps = process.count_rewards() * math.log(math.e + process.deviation / max_tail_error)
    trial_steps = trial.step_count + 1
    step_count = max(trial_steps, min(decay_steps, process.bound_step_count(max_tail_error)))
    return Workload(step_count, trial.work * step_count / trial_steps)

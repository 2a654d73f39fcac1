"""Hyperparameters that are constants or functions of the episode number."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mdp_gym.utils.argument_checks import check_fraction
from mdp_gym.utils.type_aliases import Floats

type Schedule = float | Callable[[int], float]
"""A number in [0, 1], or a function that returns one given the number of completed episodes."""


class Schedules(NamedTuple):
    """The schedules of a baseline, in the order of `LearnerState.rates`."""

    epsilon: Schedule
    step_size: Schedule

    def tabulate_rates(self, episodes: range) -> Floats:
        """Return a row of rates for each of `episodes`, or a single row if all are constant."""
        if not any(map(callable, self)):
            episodes = episodes[:1]
        rates = np.empty((len(episodes), len(self)))
        for column, (name, schedule) in enumerate(self._asdict().items()):
            if callable(schedule):
                rates[:, column] = [
                    check_fraction(f"{name}({episode})", schedule(episode)) for episode in episodes
                ]
            else:
                rates[:, column] = schedule
        return rates


def check_schedule(name: str, schedule: Schedule) -> Schedule:
    """Return `schedule`, or raise `ModelError` if it is a constant outside [0, 1]."""
    return schedule if callable(schedule) else check_fraction(name, schedule)

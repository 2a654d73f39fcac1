"""Count the first states of the episodes in a log of transitions."""

from collections import Counter
from collections.abc import Hashable, Mapping

from ..utils.argument_checks import ModelError


class EpisodeStarts:
    """Separates episodes by their ids, their final steps and the env's time limit.

    Args:
        time_limit: The number of steps after which the env truncates an episode, if known.
    """

    def __init__(self, time_limit: int | None) -> None:
        self._time_limit = time_limit
        self._counts: Counter[Hashable] = Counter()
        # The current state and the step count of each unfinished episode, by id.
        self._running: dict[Hashable, tuple[Hashable, int]] = {}

    def add_step(
        self, episode_id: Hashable, state: Hashable, next_state: Hashable, is_last: bool
    ) -> None:
        """Record the next transition, or raise `ModelError` if it does not continue its episode."""
        current_state, step_count = self._running.pop(episode_id, (state, 0))
        if state != current_state:
            raise ModelError(
                f"state {state!r} differs from the previous next state, {current_state!r}, but "
                "that episode has not ended, so the first states are unknown. Pass start=, or "
                "rows in order with a column 'truncated' or 'episode'"
            )
        if step_count == 0:
            self._counts[state] += 1
        if not is_last and step_count + 1 != self._time_limit:
            self._running[episode_id] = next_state, step_count + 1

    def compute_distribution(self) -> Mapping[Hashable, float]:
        """Return the relative frequency of each first state."""
        total = self._counts.total()
        return {state: count / total for state, count in self._counts.items()}

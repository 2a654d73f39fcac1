"""The result of training a learner with several seeds."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike
lazy import pandas

from mdp_gym.utils.argument_checks import MAX_TABLE_CELLS, check_size
from mdp_gym.utils.frames import check_pandas_installed
from mdp_gym.utils.type_aliases import Floats, Indices, Mask

from ..errors import UndefinedValueError


@dataclass(frozen=True, eq=False, repr=False)
class Curve:
    """The result of `learning_curve`.

    Attributes:
        episodes: The number of completed episodes at each checkpoint.
        regret: The exact regret of the learner's `policy`, by seed and checkpoint. It is NaN where
            the value of that policy is undefined.
        returns: The discounted return of each training episode, by seed and episode.
        steps: The length of each training episode, by seed and episode.
        cut: Whether `max_steps` truncated a training episode, by seed and episode.
        metrics: The values of each function in `learning_curve`'s `metrics`, by name, and then by
            seed and checkpoint.
        is_average: Whether the regrets are for the long-run average reward per step.
        no_regret_reason: Why the problem has no exact regret, in which case `regret` is all NaN.
            It is None if the regret was computed.
        is_approximate: Whether the regrets refer to a discretized model, and not to the real env.
        seeds: The seed of each row.
    """

    episodes: Indices
    regret: Floats
    returns: Floats
    steps: Indices
    cut: Mask
    _online_regret: Floats
    _online_regret_error: str | None = None
    metrics: Mapping[str, Floats] = field(default_factory=dict)
    is_average: bool = False
    no_regret_reason: str | None = None
    is_approximate: bool = False
    seeds: Indices = field(default_factory=lambda: np.zeros(0, dtype=np.int64))

    @classmethod
    def from_arrays(
        cls,
        episodes: ArrayLike,
        regret: ArrayLike,
        *,
        returns: ArrayLike | None = None,
        steps: ArrayLike | None = None,
        online_regret: ArrayLike | None = None,
        seeds: ArrayLike | None = None,
    ) -> Curve:
        """Create a curve from the results of any RL library.

        Each argument after `episodes` has one row per seed, or is 1-D for a single seed.

        Args:
            episodes: The increasing number of completed episodes at each checkpoint.
            regret: The regret at each checkpoint, as `score` computes it.
            returns: The return of each training episode. None leaves them NaN.
            steps: The length of each training episode. None leaves them 0.
            online_regret: The `episode_regret` that `RecordRegret` gives for each training episode.
            seeds: The seed of each row. None numbers the rows from 0.

        Returns:
            The curve.

        Raises:
            ValueError: `episodes` is not increasing, or a shape does not match it.

        Examples:
            >>> import mdp_agents
            >>> mdp_agents.Curve.from_arrays([100, 200], [[4.0, 1.0], [3.0, 2.0]])
            Curve(2 seeds, mean regret 1.5 after 200 episodes)
        """
        checkpoints = _parse_episodes(episodes)
        seed_count = len(np.atleast_2d(regret))
        episode_shape = (seed_count, int(checkpoints[-1]))
        check_size("episodes over all seeds", seed_count * episode_shape[1], MAX_TABLE_CELLS // 2)
        seed_array = np.arange(seed_count) if seeds is None else np.ravel(seeds)
        if seed_array.shape != (seed_count,) or seed_array.dtype.kind not in "iu":
            raise ValueError(f"seeds must be {seed_count} integers, got {seeds!r}")
        return cls(
            episodes=checkpoints,
            regret=_parse_rows("regret", regret, (seed_count, len(checkpoints))),
            returns=_parse_rows("returns", returns, episode_shape),
            steps=np.nan_to_num(_parse_rows("steps", steps, episode_shape)).astype(np.int64),
            cut=np.zeros(episode_shape, dtype=bool),
            _online_regret=_parse_rows("online_regret", online_regret, episode_shape),
            _online_regret_error="it was not recorded" if online_regret is None else None,
            seeds=seed_array,
        )

    @classmethod
    def concatenate(cls, curves: Iterable[Curve]) -> Curve:
        """Combine the seeds of several curves of one learner on one problem.

        Args:
            curves: Curves that have the same checkpoints and metrics.

        Returns:
            A curve with all their rows.

        Raises:
            ValueError: `curves` is empty, or their checkpoints, metrics or criteria differ.
        """
        curves = list(curves)
        layouts = {(*curve.episodes, *curve.metrics, curve.is_average) for curve in curves}
        if len(layouts) != 1:
            raise ValueError(
                "curves must be one or more curves with equal checkpoints, metrics and criteria"
            )
        errors = filter(None, (curve._online_regret_error for curve in curves))
        return replace(
            curves[0],
            regret=np.vstack([curve.regret for curve in curves]),
            returns=np.vstack([curve.returns for curve in curves]),
            steps=np.vstack([curve.steps for curve in curves]),
            cut=np.vstack([curve.cut for curve in curves]),
            _online_regret=np.vstack([curve._online_regret for curve in curves]),
            _online_regret_error=next(errors, None),
            metrics={
                name: np.vstack([curve.metrics[name] for curve in curves])
                for name in curves[0].metrics
            },
            seeds=np.concatenate([curve.seeds for curve in curves]),
        )

    def to_frame(self) -> pandas.DataFrame:
        """Return a pandas DataFrame with one row for each seed and checkpoint.

        Returns:
            The columns `seed`, `episode`, `regret`, the cumulative `online_regret` if it is
                available, and each metric. A metric that has one of those names is prefixed with
                `metric_`.

        Raises:
            ImportError: pandas is not installed.
        """
        check_pandas_installed()
        seeds, episodes = np.meshgrid(self.seeds, self.episodes, indexing="ij")
        columns = {"seed": seeds, "episode": episodes, "regret": self.regret}
        if self._online_regret_error is None:
            totals = np.cumulative_sum(self._online_regret, axis=1, include_initial=True)
            columns["online_regret"] = totals[:, self.episodes]
        for name, values in self.metrics.items():
            columns[f"metric_{name}" if name in columns else name] = values
        return pandas.DataFrame({name: values.ravel() for name, values in columns.items()})

    @property
    def online_regret(self) -> Floats:
        """The regret of each training episode as `RecordRegret` defines it, by seed and episode.

        Raises:
            UndefinedValueError: The optimal value is not finite, or the optimal Q values over all
                steps would exceed the memory limit.
        """
        if self._online_regret_error is not None:
            raise UndefinedValueError(f"online_regret is unavailable: {self._online_regret_error}")
        return self._online_regret

    @property
    def num_cut(self) -> int:
        """The number of training episodes that `max_steps` truncated, over all seeds."""
        return int(np.count_nonzero(self.cut))

    def __repr__(self) -> str:
        if self.no_regret_reason is None:
            unit = " per step" if self.is_average else ""
            result = f"mean regret {format_mean(self.regret[:, -1])}{unit}"
        else:
            result = f"no exact regret, mean return {format_mean(self.returns[:, -1])}"
        summary = f"{len(self.regret):,} seeds, {result} after {self.episodes[-1]:,} episodes"
        if self.num_cut:
            summary += f"; {self.num_cut:,} episodes were truncated at max_steps"
        if self.is_approximate:
            summary += "; approximate: it refers to the discretized model"
        return f"Curve({summary})"


def _parse_episodes(episodes: ArrayLike) -> Indices:
    values = np.asarray(episodes, dtype=float)
    is_increasing = values.ndim == 1 and len(values) and (np.diff(values, prepend=-1) > 0).all()
    if not is_increasing or (values % 1).any():
        raise ValueError(f"episodes must be increasing integers >= 0, got {episodes!r}")
    return values.astype(np.int64)


def _parse_rows(name: str, values: ArrayLike | None, shape: tuple[int, int]) -> Floats:
    """Return the argument `name` as an array of `shape`, which is all NaN if `values` is None."""
    if values is None:
        return np.full(shape, np.nan)
    rows = np.array(values, dtype=float, ndmin=2)
    if rows.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, with one row per seed, got {rows.shape}")
    return rows


def format_mean(values: Floats) -> str:
    """Format the mean of `values`, excluding and counting non-finite ones unless all of them are.

    A single seed with infinite regret would otherwise hide the results of the others.
    """
    finite_values = values[np.isfinite(values)]
    if len(finite_values) in (0, len(values)):
        return f"{values.mean():.4g}"
    return f"{finite_values.mean():.4g} (excluding {len(values) - len(finite_values)} non-finite)"

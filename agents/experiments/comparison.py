"""The curves of several learners on several problems, and their aggregate statistics."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
lazy import pandas

from mdp_gym.utils.frames import check_pandas_installed
from mdp_gym.utils.text_formatting import format_columns, format_label
from mdp_gym.utils.type_aliases import Floats

from ..learning.curve import Curve

_BOOTSTRAP_SAMPLE_COUNT = 2000
_INTERVAL_QUANTILES = (0.025, 0.975)


class LearnerSummary(NamedTuple):
    """One learner's normalized final regret, where 0 is optimal and 1 is the random policy.

    Attributes:
        estimate: The interquartile mean over all problems and seeds.
        interval: Its 95% stratified bootstrap interval. It is NaN if a problem has only one seed.
    """

    estimate: float
    interval: tuple[float, float]


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `compare_learners`.

    Attributes:
        curves: The learning curves, by problem name and then by learner name.
        random_regrets: The regret of the uniformly random policy on each problem.
    """

    curves: dict[str, dict[str, Curve]]
    random_regrets: dict[str, float]

    @property
    def summarized_problems(self) -> list[str]:
        """The problems in the summary: those whose random regret is positive and finite."""
        return [name for name, regret in self.random_regrets.items() if 0 < regret < np.inf]

    def with_learner(self, name: str, curves: Mapping[str, Curve]) -> Comparison:
        """Add a learner that was trained elsewhere.

        Args:
            name: The learner's name.
            curves: Its curve on each problem, or on some of them, by problem name.

        Returns:
            A new comparison.

        Raises:
            ValueError: A key of `curves` is not a problem, or a value is not a `Curve`.
        """
        combined = {problem: dict(by_learner) for problem, by_learner in self.curves.items()}
        for problem, curve in curves.items():
            if problem not in combined or not isinstance(curve, Curve):
                raise ValueError(
                    f"curves must map problems from {list(combined)} to Curve objects, got "
                    f"{problem!r}: {type(curve).__name__}"
                )
            combined[problem][name] = curve
        return replace(self, curves=combined)

    def compute_summary(self) -> dict[str, LearnerSummary]:
        """Aggregate the final regrets over the problems, as Agarwal and others (2021) propose.

        Each run's final regret is divided by the random policy's. An undefined regret counts as
        infinite. The bootstrap resamples the seeds of each problem, and is reproducible.

        Returns:
            The summary of each learner that has a curve on all `summarized_problems`.

        Raises:
            ValueError: `summarized_problems` is empty.
        """
        problems = self.summarized_problems
        if not problems:
            raise ValueError(
                "regrets cannot be normalized, because the random policy's regret is not positive "
                f"and finite on any problem: {self.random_regrets}. Use curves or to_frame()"
            )
        return {
            learner: _summarize_strata(
                [self._normalize_regrets(name, learner) for name in problems]
            )
            for learner in self.curves[problems[0]]
            if all(learner in self.curves[name] for name in problems)
        }

    def to_frame(self) -> pandas.DataFrame:
        """Return all checkpoints as a pandas DataFrame.

        Returns:
            The columns `problem` and `learner`, followed by those of `Curve.to_frame`.

        Raises:
            ImportError: pandas is not installed.
        """
        check_pandas_installed()
        frames = {
            (problem, learner): curve.to_frame()
            for problem, by_learner in self.curves.items()
            for learner, curve in by_learner.items()
        }
        key_names = ["problem", "learner"]
        return pandas.concat(frames, names=key_names).reset_index(key_names).reset_index(drop=True)

    def __repr__(self) -> str:
        problems = self.summarized_problems
        lines = []
        if problems:
            rows = [("learner", "normalized regret", "95% interval")]
            for learner, (estimate, (low, high)) in self.compute_summary().items():
                rows.append((format_label(learner), f"{estimate:.4g}", f"{low:.4g} to {high:.4g}"))
            lines += format_columns(rows, right_aligned=(1, 2))
            lines.append(
                "Final regret over the random policy's: the interquartile mean over problems "
                "and seeds."
            )
        lines += [
            f"{format_label(name)} is not summarized: the random policy's regret is {regret:g}."
            for name, regret in self.random_regrets.items()
            if name not in problems
        ]
        lines += [
            f"{format_label(name)} is an approximation: regrets refer to the discretized model."
            for name, by_learner in self.curves.items()
            if any(curve.is_approximate for curve in by_learner.values())
        ]
        return "\n".join(lines)

    def _normalize_regrets(self, problem: str, learner: str) -> Floats:
        regrets = self.curves[problem][learner].regret[:, -1] / self.random_regrets[problem]
        return np.where(np.isnan(regrets), np.inf, regrets)


def _summarize_strata(strata: list[Floats]) -> LearnerSummary:
    estimate = float(_compute_interquartile_mean(np.concatenate(strata)))
    if min(map(len, strata)) < 2:
        return LearnerSummary(estimate, (np.nan, np.nan))
    rng = np.random.default_rng(0)
    samples = np.hstack([rng.choice(runs, (_BOOTSTRAP_SAMPLE_COUNT, len(runs))) for runs in strata])
    # Interpolation between two infinite estimates would give NaN.
    low, high = np.quantile(
        _compute_interquartile_mean(samples), _INTERVAL_QUANTILES, method="nearest"
    )
    return LearnerSummary(estimate, (float(low), float(high)))


def _compute_interquartile_mean(values: Floats) -> Floats:
    """Return the mean along the last axis, without its lowest and its highest quarter."""
    count = values.shape[-1]
    return np.asarray(np.sort(values)[..., count // 4 : count - count // 4].mean(axis=-1))

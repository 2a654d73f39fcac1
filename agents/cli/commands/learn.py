"""The `learn` subcommand."""

from functools import partial
from pathlib import Path
from typing import Annotated, Literal, cast

import numpy as np
from typer import Option

from mdp_gym import ModelError
from mdp_gym.utils.text_formatting import format_columns, format_label
from mdp_gym.utils.type_aliases import Floats, Indices

from ...errors import UndefinedValueError
from ...learning.curve import Curve, format_mean
from ...learning.curves import LearnerFactory, compute_curve, parse_training_settings
from ...learning.features import Features
from ...learning.linear_learners import LinearBaseline
from ...learning.training_problem import (
    ExactReference,
    TrainingProblem,
    create_model_free_problem,
    is_intractable,
    resolve_training_problem,
)
from ..average_reward import check_average_options
from ..figures import check_figure_path, save_figure, use_headless_backend
from ..learner_loader import (
    DEFAULT_LEARNERS,
    LINEAR_LEARNERS,
    LearnerOption,
    is_import_path,
    load_learner,
)
from ..object_loader import load_object
from ..options import AverageOption, JsonOption, ProblemOptions, SeedOption
from ..output import is_interactive, print_json
from ..problem_loader import load_env, load_problem
lazy from ... import plot

_RETURN_WINDOWS_PER_RUN = 10  # A printed mean return is over this fraction of the episodes.


def run_learn(
    options: ProblemOptions,
    learner_names: LearnerOption = None,
    episode_count: Annotated[
        int, Option("--episodes", min=1, help="Number of training episodes in each run.")
    ] = 5000,
    seed_count: Annotated[
        int, Option("--seeds", min=1, help="Number of runs of each learner.")
    ] = 10,
    output: Annotated[
        Path | None, Option(help="Write a plot to this .png, .svg or .pdf file.")
    ] = None,
    kind: Annotated[
        Literal["regret", "online-regret", "returns"] | None,
        Option(help="Type of plot for --output. Default: regret, or returns if there is none."),
    ] = None,
    max_steps: Annotated[
        int | None, Option(min=1, help="Truncate a training episode after this many steps.")
    ] = None,
    features: Annotated[
        str | None,
        Option(metavar="MODULE:NAME", help="Array or function with the linear learners' features."),
    ] = None,
    average: AverageOption = False,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Train learners, and report their exact regret.

    On an env with no finite model, report their returns. The linear learners are then the default.
    """
    options.check_output_path(output)
    check_figure_path(output)
    if average:
        check_average_options(options)
    factories = {name: load_learner(name) for name in learner_names or ()}
    has_custom_learner = any(map(is_import_path, factories))
    problem, custom_problem = _load_training_problems(options, average, has_custom_learner)
    reference = problem.reference
    if reference is None and kind not in (None, "returns"):
        raise ValueError(f"--kind {kind} is unavailable: {problem.online_regret_error}")
    factories = factories or (DEFAULT_LEARNERS if reference and not features else LINEAR_LEARNERS)
    if features:
        factories = _bind_features(factories, features)
    curves = {}
    for name, factory in factories.items():
        seeds = range(seed, seed + seed_count)
        settings = parse_training_settings(factory, episode_count, seeds, max_steps=max_steps)
        learner_problem = custom_problem if is_import_path(name) else problem
        curves[name] = compute_curve(learner_problem, settings, None, is_interactive())
    if as_json:
        print_json(
            _serialize_regrets(curves, reference) if reference else _serialize_returns(curves)
        )
    else:
        _print_summary(curves, reference)
    if output:
        use_headless_backend()
        if kind == "returns" or reference is None:
            ax = plot.returns(curves)
        else:
            ax = plot.regret(curves, online=kind == "online-regret")
        save_figure(ax, output, quiet=as_json)


def _load_training_problems(
    options: ProblemOptions, average: bool, has_custom_learner: bool
) -> tuple[TrainingProblem, TrainingProblem]:
    """Return the problem for the built-in learners, and the problem for a user's."""
    try:
        loaded = load_problem(options)
    except ModelError as error:
        env = load_env(options)
        if (
            options.start
            or options.layouts
            or options.reset_options
            or not is_intractable(env, error)
        ):
            raise
        problem = create_model_free_problem(env, options.discount, error)
        return problem, problem
    resolve = partial(
        resolve_training_problem,
        discount=options.discount,
        average=average,
        progress=is_interactive(),
    )
    problem = resolve(loaded.planning_env)
    # A user's learner may depend on details of the original env, such as its `info`.
    return problem, resolve(loaded.env) if has_custom_learner else problem


def _bind_features(factories: dict[str, LearnerFactory], path: str) -> dict[str, LearnerFactory]:
    """Return `factories` with the object `path` as the features of each linear learner."""
    features = cast(Features, load_object(path))  # The learners validate it.
    linear_factories = {
        name: partial(factory, features=features)
        for name, factory in factories.items()
        if isinstance(factory, type) and issubclass(factory, LinearBaseline)
    }
    if not linear_factories:
        raise ValueError(f"--features requires --learner {' or '.join(LINEAR_LEARNERS)}")
    return {**factories, **linear_factories}


def _serialize_regrets(curves: dict[str, Curve], reference: ExactReference) -> dict[str, object]:
    first_curve = next(iter(curves.values()))
    learners = {
        name: {
            "regret": curve.regret.tolist(),
            "total_online_regret": _compute_total_online_regret(curve).tolist(),
            "num_cut": curve.num_cut,
        }
        for name, curve in curves.items()
    }
    return {
        "start_gain" if reference.is_average else "start_value": reference.compute_optimum(),
        "episodes": first_curve.episodes.tolist(),
        "learners": learners,
        **({"is_approximate": True} if first_curve.is_approximate else {}),
    }


def _serialize_returns(curves: dict[str, Curve]) -> dict[str, object]:
    learners = {
        name: {"returns": curve.returns.tolist(), "num_cut": curve.num_cut}
        for name, curve in curves.items()
    }
    return {"no_regret_reason": next(iter(curves.values())).no_regret_reason, "learners": learners}


def _print_summary(curves: dict[str, Curve], reference: ExactReference | None) -> None:
    """Print each learner's mean regret or return after 10%, 50% and 100% of the checkpoints."""
    first_curve = next(iter(curves.values()))
    count = len(first_curve.episodes)
    indices = np.unique(np.clip([count // 10, count // 2, count], 1, None)) - 1
    episodes = first_curve.episodes[indices]
    episode_headers = [f"{episode:,}" for episode in episodes]
    if reference:
        unit = " per step" if reference.is_average else ""
        header = [f"mean regret{unit} after episodes", *episode_headers, "total online regret"]
        note = f"the optimal {'gain' if reference.is_average else 'value'} is "
        note += f"{reference.compute_optimum():.10g}"
    else:
        header = ["mean recent return after episodes", *episode_headers]
        note = "there is no exact regret, because the env has no finite model"
    rows = [header]
    for name, curve in curves.items():
        if reference:
            samples = [*curve.regret.T[indices], _compute_total_online_regret(curve)]
        else:
            samples = _compute_recent_returns(curve, episodes)
        rows.append([format_label(name), *map(format_mean, samples)])
    print(*format_columns(rows, right_aligned=range(1, len(header))), note, sep="\n")
    if first_curve.is_approximate:
        print("these figures refer to the discretized model, not to the real env")
    for name, curve in curves.items():
        if curve.num_cut:
            print(
                f"{format_label(name)}: {curve.num_cut:,} episodes were truncated; see --max-steps"
            )


def _compute_recent_returns(curve: Curve, episodes: Indices) -> list[Floats]:
    """Return each seed's mean return over a window that ends at each of `episodes`."""
    window = max(curve.returns.shape[1] // _RETURN_WINDOWS_PER_RUN, 1)
    return [curve.returns[:, max(stop - window, 0) : stop].mean(axis=1) for stop in episodes]


def _compute_total_online_regret(curve: Curve) -> Floats:
    """Return each seed's total online regret, or NaN if that is undefined for the problem."""
    try:
        return np.asarray(curve.online_regret.sum(axis=1))
    except UndefinedValueError:
        return np.full(len(curve.regret), np.nan)

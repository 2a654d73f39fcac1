"""The `compare` subcommand."""

from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from ...experiments.compare import compare_learners
from ...experiments.comparison import Comparison
from ..figures import check_figure_path, save_figure, use_headless_backend
from ..learner_loader import DEFAULT_LEARNERS, LearnerOption, load_learner
from ..options import JsonOption, ProblemOptions, SeedOption
from ..output import is_interactive, print_json
from ..problem_loader import load_problem
lazy from ... import plot


def run_compare(
    sources: Annotated[
        list[str],
        Argument(metavar="SOURCE...", help="Env ids, model files or MODULE:NAME, one per problem."),
    ],
    learner_names: LearnerOption = None,
    episode_count: Annotated[
        int, Option("--episodes", min=1, help="Number of training episodes in each run.")
    ] = 1000,
    seed_count: Annotated[
        int, Option("--seeds", min=1, help="Number of runs of each learner on each problem.")
    ] = 10,
    output_directory: Annotated[
        Path | None, Option(help="Save each run here, and reuse those that are already there.")
    ] = None,
    output: Annotated[
        Path | None, Option(help="Write the figure to this .png, .svg or .pdf file.")
    ] = None,
    worker_count: Annotated[int, Option("--workers", min=1, help="Number of processes.")] = 1,
    discount: Annotated[
        float | None, Option(help="Discount factor in [0, 1]. Default: each model's.")
    ] = None,
    max_steps: Annotated[
        int | None, Option(min=1, help="Truncate a training episode after this many steps.")
    ] = None,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Train every learner on every problem, and summarize their exact regret."""
    check_figure_path(output)
    learners = {name: load_learner(name) for name in learner_names or DEFAULT_LEARNERS}
    problems = {source: load_problem(ProblemOptions(source)).env for source in sources}
    with ProcessPoolExecutor(worker_count) if worker_count > 1 else nullcontext() as executor:
        comparison = compare_learners(
            problems,
            learners,
            episode_count,
            seeds=range(seed, seed + seed_count),
            discount=discount,
            max_steps=max_steps,
            output_directory=output_directory,
            executor=executor,
            progress=is_interactive(),
        )
    if as_json:
        print_json(_serialize_comparison(comparison))
    else:
        print(comparison)
    if output:
        use_headless_backend()
        save_figure(plot.comparison(comparison), output, quiet=as_json)


def _serialize_comparison(comparison: Comparison) -> dict[str, object]:
    summaries = comparison.compute_summary() if comparison.summarized_problems else {}
    return {
        "summary": {
            name: {"estimate": summary.estimate, "interval": list(summary.interval)}
            for name, summary in summaries.items()
        },
        "random_regret": comparison.random_regrets,
        "final_regret": {
            problem: {name: curve.regret[:, -1].tolist() for name, curve in curves.items()}
            for problem, curves in comparison.curves.items()
        },
    }

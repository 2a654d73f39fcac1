"""The typer application. Each module of this package implements one subcommand."""

from typing import Annotated

import typer

import mdp_gym

from ..options import with_problem_options
from .compare import run_compare
from .evaluate import run_evaluate
from .learn import run_learn
from .list_envs import run_list
from .play import run_play
from .plot import run_plot
from .solve import run_solve

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command("solve")(with_problem_options(run_solve))
app.command("evaluate")(with_problem_options(run_evaluate))
app.command("play")(with_problem_options(run_play))
app.command("plot")(with_problem_options(run_plot))
app.command("learn")(with_problem_options(run_learn))
app.command("compare")(run_compare)
app.command("list")(run_list)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"mdp-gym {mdp_gym.__version__}")
        raise typer.Exit


@app.callback(help="Exact planning for tabular Gymnasium envs and for your own models.")
def add_global_options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Show the version and exit."
        ),
    ] = False,
) -> None:
    """Declare the options that precede a subcommand. Their callbacks do the work."""

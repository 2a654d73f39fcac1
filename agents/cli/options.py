"""Options that several subcommands share."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Concatenate

from typer import Argument, Option

SeedOption = Annotated[int, Option("--seed", min=0, help="Seed for the episodes.")]
RolloutsOption = Annotated[
    int,
    Option("--rollouts", min=2, help="Number of episodes to sample. Reduced if they are long."),
]
JsonOption = Annotated[bool, Option("--json", help="Print only one JSON object.")]
AverageOption = Annotated[
    bool, Option("--average", help="Use the long-run average reward per step as the criterion.")
]
DurationOption = Annotated[
    str | None,
    Option(metavar="MEASURE", help="With --average: the measure that holds each step's duration."),
]


@dataclass(frozen=True)
class ProblemOptions:
    """The argument and the options that define the problem. Every subcommand accepts them."""

    source: Annotated[
        str,
        Argument(
            metavar="SOURCE", help="An env id; a CSV, .xlsx, .parquet or .npz file; or MODULE:NAME."
        ),
    ]
    constructor_arguments: Annotated[
        list[str] | None,
        Option(
            "--set",
            metavar="NAME=VALUE",
            help="Keyword argument for the env, class or function. Repeatable.",
        ),
    ] = None
    discount: Annotated[
        float | None, Option(help="Discount factor in [0, 1]. Default: the model's, or 1.")
    ] = None
    horizon: Annotated[
        int | None, Option(min=1, help="Plan for this many steps, and truncate episodes there.")
    ] = None
    start: Annotated[str | None, Option(metavar="STATE", help="Label of the start state.")] = None
    terminal_states: Annotated[
        list[str] | None,
        Option("--end", metavar="STATE", help="Terminal state of a transition table. Repeatable."),
    ] = None
    columns: Annotated[
        list[str] | None,
        Option(
            "--column",
            metavar="ROLE=NAME",
            help="Table column with a role, as in reward=QALY or state=age,wear. Repeatable.",
        ),
    ] = None
    encoding: Annotated[
        str | None, Option(help="Encoding of a CSV file that is not UTF-8 or Windows-1252.")
    ] = None
    sheet: Annotated[
        str | None, Option(help="Name of the worksheet to read, if several contain a table.")
    ] = None
    layouts: Annotated[
        str | None,
        Option(metavar="SEEDS", help="Explore the env only from these reset seeds: 0-9, or 3,7."),
    ] = None
    reset_options: Annotated[
        list[str] | None,
        Option("--option", metavar="NAME=VALUE", help="Option for the env's reset. Repeatable."),
    ] = None
    ignore: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Table column or env attribute to ignore. Repeatable."),
    ] = None
    measures: Annotated[
        list[str] | None,
        Option(
            "--measure",
            metavar="NAME",
            help="Table column or info key to record as a measure. Repeatable.",
        ),
    ] = None

    def check_output_path(self, output: Path | None) -> None:
        """Raise `ValueError` if `output` is the file that `source` names."""
        with suppress(OSError):  # raised if either path does not exist
            if output and output.samefile(self.source):
                raise ValueError(
                    f"--output would overwrite the model {self.source}; use a different path"
                )


def with_problem_options(
    command: Callable[Concatenate[ProblemOptions, ...], None],
) -> Callable[..., None]:
    """Wrap `command` so that typer sees each field of its `ProblemOptions` as a parameter."""
    field_names = [field.name for field in fields(ProblemOptions)]
    source_parameter, *shared_parameters = inspect.signature(ProblemOptions).parameters.values()
    _, *command_parameters = inspect.signature(command).parameters.values()

    def run_with_options(**arguments: Any) -> None:
        options = ProblemOptions(**{name: arguments.pop(name) for name in field_names})
        command(options, **arguments)

    parameters = [source_parameter, *command_parameters, *shared_parameters]
    run_with_options.__doc__ = command.__doc__
    run_with_options.__annotations__ = {
        parameter.name: parameter.annotation for parameter in parameters
    }
    run_with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return run_with_options

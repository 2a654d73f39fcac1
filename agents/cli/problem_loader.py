"""Loading of a problem from an env id, a file or a user's Python object."""

import inspect
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path
from typing import TypedDict, cast

import gymnasium as gym

import mdp_gym
from mdp_gym import MDP, MDPEnv, Model
from mdp_gym.builders.column_schema import ColumnSchema
from mdp_gym.env_models import get_verified_model
from mdp_gym.envs.wrapper_inspection import get_time_limit
from mdp_gym.exploration.explore import explore_with_settings
from mdp_gym.exploration.settings import ExplorationSettings
from mdp_gym.formats.csv_reader import read_csv_sheet
from mdp_gym.formats.file_formats import NPZ, PARQUET, SUPPORTED_FORMATS, XLSX, get_format_by_suffix
from mdp_gym.formats.parquet import read_parquet_sheet
from mdp_gym.formats.sheet import Sheet
from mdp_gym.formats.sheet_models import TableOptions, parse_file_sheet
from mdp_gym.formats.xlsx import read_xlsx_sheet
from mdp_gym.utils.progress import show_progress_bar
from mdp_gym.utils.type_aliases import Env
from mdp_gym.validation import NoActionError, build_start_distribution, parse_measure_names

from ..planning.result_formatting import APPROXIMATION_NOTICE
from ..task import Task, resolve_task
from .object_loader import MissingAttributeError, load_object
from .option_parsing import parse_assignments, parse_columns, parse_seeds, parse_state_label
from .options import ProblemOptions
from .output import is_interactive, print_diagnostic

_MAX_LISTED_ROWS = 10


class _SourceType(Enum):
    TABLE = auto()  # any other file
    SAVED_MODEL = auto()  # an .npz file
    CODE = auto()  # an env id, or MODULE:NAME


class PlannerOptions(TypedDict):
    """The keyword arguments that the command line passes to a planner."""

    discount: float
    horizon: int | None
    progress: bool


@dataclass(frozen=True)
class LoadedProblem:
    """A problem with all command-line options applied.

    Attributes:
        env: The env to run episodes in. It truncates them at `horizon`, if that is set.
        planning_env: `env` if it has a verified model, and otherwise the result of exploring it.
        task: The model of `planning_env`, with the discount to use.
        horizon: The value of `--horizon`.
        encoding: The value of `--encoding`, which also applies to policy files.
    """

    env: Env
    planning_env: Env
    task: Task
    horizon: int | None
    encoding: str | None

    @property
    def planner_options(self) -> PlannerOptions:
        """The keyword arguments for `solve` and `policy_evaluation`."""
        return PlannerOptions(
            discount=self.task.discount, horizon=self.horizon, progress=is_interactive()
        )


def load_problem(options: ProblemOptions, render_mode: str | None = None) -> LoadedProblem:
    """Load the problem that `options` define.

    Args:
        options: The command-line options.
        render_mode: The render mode for an env that is created from an id, if it supports it.

    Raises:
        ValueError: The source cannot be loaded, or an option does not apply to it.
        OSError: The source is a file that cannot be read.
    """
    source_type = _classify_source(options.source)
    _check_options_apply(options, source_type)
    with show_progress_bar("loading", is_interactive()):
        env = _load_env(options, source_type, render_mode)
    planning_env = _ensure_model(env, options) if source_type is _SourceType.CODE else env
    for measure in options.measures or ():
        resolve_task(planning_env).model.get_measure(measure)  # raises if it is missing
    if options.layouts or options.reset_options:  # `env` has a different start distribution
        env = planning_env

    time_limit = options.horizon or get_time_limit(planning_env)
    if options.start is not None and source_type is not _SourceType.TABLE:
        planning_env = _make_env_with_start(resolve_task(planning_env), options.start)
        env = planning_env
    env = _ensure_time_limit(env, time_limit)
    planning_env = _ensure_time_limit(planning_env, time_limit)
    task = resolve_task(planning_env, options.discount)
    if task.model.is_approximate:
        print_diagnostic(APPROXIMATION_NOTICE)
    return LoadedProblem(
        env=env,
        planning_env=planning_env,
        task=task,
        horizon=options.horizon,
        encoding=options.encoding,
    )


def load_env(options: ProblemOptions) -> Env:
    """Load the env that `options` define, without extracting its model."""
    env = _load_env(options, _classify_source(options.source), render_mode=None)
    return _ensure_time_limit(env, options.horizon)


def read_sheet(
    path: Path, schema: ColumnSchema, encoding: str | None, sheet_name: str | None = None
) -> Sheet:
    """Read `path` as a workbook or as Parquet if its suffix says so, and otherwise as CSV."""
    file_format = get_format_by_suffix(path)
    if file_format is XLSX:
        return read_xlsx_sheet(path, schema, sheet_name)
    if file_format is PARQUET:
        return read_parquet_sheet(path, schema)
    return read_csv_sheet(path, schema, encoding)


def _classify_source(source: str) -> _SourceType:
    file_format = get_format_by_suffix(source)
    if file_format is NPZ:
        return _SourceType.SAVED_MODEL
    if file_format in SUPPORTED_FORMATS or Path(source).is_file():
        return _SourceType.TABLE
    return _SourceType.CODE


def _check_options_apply(options: ProblemOptions, source_type: _SourceType) -> None:
    """Raise `ValueError` for an option that has no effect on this type of source."""
    env_options = {
        "--set": options.constructor_arguments,
        "--layouts": options.layouts,
        "--option": options.reset_options,
    }
    for option_name, value in env_options.items():
        if value and source_type is not _SourceType.CODE:
            raise ValueError(f"{option_name} does not apply to a file, got {options.source}")
    if options.ignore and source_type is _SourceType.SAVED_MODEL:
        raise ValueError("--ignore applies only to the columns of a table or attributes of an env")
    if options.terminal_states and source_type is not _SourceType.TABLE:
        raise ValueError(
            "--end applies only to a transition table; envs and saved models define their "
            "own terminal states"
        )
    if options.columns and source_type is not _SourceType.TABLE:
        raise ValueError(f"--column applies only to a transition table, got {options.source}")
    if options.sheet and get_format_by_suffix(options.source) is not XLSX:
        raise ValueError(f"--sheet applies only to an .xlsx workbook, got {options.source}")


def _load_env(options: ProblemOptions, source_type: _SourceType, render_mode: str | None) -> Env:
    match source_type:
        case _SourceType.TABLE:
            return MDPEnv(_read_transition_table(options))
        case _SourceType.SAVED_MODEL:
            return MDPEnv(mdp_gym.load(Path(options.source)))
        case _SourceType.CODE:
            env = _load_user_env(options)
            return _make_registered_env(options, render_mode) if env is None else env


def _read_transition_table(options: ProblemOptions) -> Model:
    table_options = TableOptions(
        start=options.start,
        ends=options.terminal_states or (),
        measures=options.measures or (),
        ignore=options.ignore or (),
        columns=parse_columns(options.columns),
    )
    sheet = read_sheet(Path(options.source), table_options.schema, options.encoding, options.sheet)
    try:
        table = parse_file_sheet(sheet, table_options)
    except NoActionError as error:
        error.option = "--end"
        raise
    if row_numbers := table.dropped_row_numbers:
        row_list = ", ".join(map(str, row_numbers[:_MAX_LISTED_ROWS]))
        if len(row_numbers) > _MAX_LISTED_ROWS:
            row_list += ", ..."
        print_diagnostic(
            "warning: dropped rows that have a nonzero reward but leave a terminal state: "
            f"{sheet.row_noun} {row_list}. To include such a reward, add it to the rows that "
            "enter that state"
        )
    return table.model


def _load_user_env(options: ProblemOptions) -> Env | None:
    """Load a `MODULE:NAME` source. Return None for an env id, which may also contain a colon."""
    module_name, _, name = options.source.rpartition(":")
    if not module_name or not name.replace(".", "_").isidentifier():
        return None
    try:
        user_object = load_object(options.source)
    except MissingAttributeError:
        if name in gym.registry:
            return None
        raise
    arguments = parse_assignments("--set", options.constructor_arguments)
    if callable(user_object):
        try:
            inspect.signature(user_object).bind(**arguments)
        except TypeError as error:
            raise ValueError(f"{options.source} cannot be called: {error}; check --set") from None
        user_object = user_object(**arguments)
    elif arguments:
        raise ValueError(f"--set requires a class or a function, but {options.source} is neither")
    if isinstance(user_object, gym.Env):
        return user_object
    if isinstance(user_object, Model):
        return MDPEnv(user_object)
    # `from_mdp` reports an object that does not implement the protocol.
    return MDPEnv(mdp_gym.from_mdp(cast(MDP, user_object), measures=options.measures or ()))


def _make_registered_env(options: ProblemOptions, render_mode: str | None) -> Env:
    env_id = options.source
    arguments = parse_assignments("--set", options.constructor_arguments)
    if options.horizon:
        arguments["max_episode_steps"] = options.horizon
    try:
        env = gym.make(env_id, **arguments)
    except gym.error.UnregisteredEnv as error:
        raise ValueError(f"{env_id} is neither a file nor a registered env id. {error}") from None
    except (TypeError, KeyError, AttributeError, AssertionError, ImportError) as error:
        # `gym.make` wraps a constructor's TypeError in another that repeats all the arguments.
        is_wrapped = isinstance(error, TypeError) and isinstance(error.__cause__, TypeError)
        cause = error.__cause__ if is_wrapped else error
        raise ValueError(f"cannot create {env_id} with arguments {arguments}: {cause}") from None
    if render_mode in env.metadata.get("render_modes", ()):
        env.unwrapped.render_mode = render_mode
    return env


def _ensure_model(env: Env, options: ProblemOptions) -> Env:
    """Return `env` if it has a verified model that satisfies `options`, or else explore it."""
    has_exploration_options = options.layouts or options.reset_options or options.ignore
    needs_info_measures = options.measures and not isinstance(env.unwrapped, MDPEnv)
    if not has_exploration_options and not needs_info_measures and get_verified_model(env):
        return env
    settings = ExplorationSettings(
        seeds=parse_seeds(options.layouts),
        options=parse_assignments("--option", options.reset_options) or None,
        ignore=tuple(options.ignore or ()),
        measures=parse_measure_names(options.measures or ()),
        horizon=options.horizon,
        progress=is_interactive(),
    )
    return explore_with_settings(env, settings)


def _make_env_with_start(task: Task, start_text: str) -> Env:
    """Create an env for `task`, without a time limit, that always starts in state `start_text`."""
    model = task.model
    state = model.observation_of(parse_state_label(start_text, model.states))
    start = build_start_distribution({state: 1.0}, model.num_states)
    return replace(task, model=replace(model, start=start)).make_env()


def _ensure_time_limit(env: Env, time_limit: int | None) -> Env:
    """Wrap `env` in a `TimeLimit` if `time_limit` is set and `env` has no limit of its own."""
    if time_limit and not get_time_limit(env):
        return gym.wrappers.TimeLimit(env, time_limit)
    return env

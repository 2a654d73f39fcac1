"""Estimate a model by counting observed transitions, as in model-based Monte Carlo."""

from collections import Counter
from collections.abc import Iterable, Mapping

from ..builders.empirical_model import Transition, TransitionCounts, encode_logged_keys
from ..builders.labelled_rows import MAX_PYTHON_OUTCOMES, LabelledStart, as_start_mapping
from ..envs.env import get_env_discount
from ..envs.logged_spaces import LoggedSpaces
from ..envs.wrapper_inspection import get_time_limit
from ..introspection.sb3_adapter import to_single_env
from ..model import Model
from ..utils.argument_checks import ModelError, check_size
from ..utils.type_aliases import Env
from ..validation import parse_measure_names
from .episode_starts import EpisodeStarts
from .experience_rows import LOG_ROLES, LoggedRow, iterate_logged_rows

_SIZE_CHECK_INTERVAL = 2**20  # rows


def from_experience(
    transitions: object,
    *,
    env: Env | None = None,
    start: LabelledStart = None,
    discount: float | None = None,
    unseen_value: float | None = None,
    measures: Iterable[str] = (),
    columns: Mapping[str, str] | None = None,
    ignore: Iterable[str] = (),
) -> Model:
    """Build the maximum-likelihood model of a set of observed transitions.

    The probability of an outcome is its relative frequency among the transitions with the same
    state and action. A state with no transitions of its own is terminal, unless it is entered with
    `terminated=False`.

    With `env`, or if the states or actions are integers, a policy planned on the model takes and
    returns the logged values, so it can run in the env.

    Args:
        transitions: Tuples `(state, action, reward, next_state, terminated)`, followed by one
            number for each name in `measures`. Alternatively a DataFrame, a dictionary or dataclass
            of columns, or named tuples or dictionaries. Those are read by name, and may also have
            `truncated` and `episode`.
        env: The env that produced `transitions`, which then hold its observations and actions. The
            model has the env's labels. None makes states and actions any hashable values.
        start: A state, or probabilities by state. None uses the first states of the episodes,
            whose rows must be in order.
        discount: Discount factor in [0, 1]. None uses that of `env`, or 1.
        unseen_value: Value of a nonterminal state that was entered but never left. Such a state
            gets one action, which terminates with this reward. None makes such a state an error.
        measures: Names of the additional tuple items, or of columns to keep as measures.
        columns: The column name for any role that is not recognized, such as `{"reward": "pay"}`.
        ignore: Names of columns to skip. An unread column of amounts is otherwise an error.

    Returns:
        The empirical model.

    Raises:
        ModelError: `transitions` is empty, a row is malformed or outside the spaces of `env`, a
            state was entered but never left and `unseen_value` is None, or `start` is None and the
            episodes cannot be separated.

    Examples:
        >>> import mdp_gym
        >>> transitions = [(0, 1, 4, 0, False)] * 3 + [(0, 1, 4, 1, True)]
        >>> model = mdp_gym.from_experience(transitions, env=mdp_gym.DiceGameEnv())
        >>> model.states, model.prob.tolist()
        (('in', 'end'), [0.75, 0.25])
    """
    measure_names = parse_measure_names(measures)
    env = None if env is None else to_single_env(env)
    spaces = None if env is None else LoggedSpaces(env)
    rows = iterate_logged_rows(transitions, measure_names, columns, ignore)
    episodes = EpisodeStarts(get_time_limit(env) if env else None) if start is None else None
    counts = _count_transitions(rows, measure_names, spaces, episodes)
    if episodes:
        start_probabilities = episodes.compute_distribution()
    else:
        start_probabilities = spaces.parse_start(start) if spaces else as_start_mapping(start)
    counted = TransitionCounts(counts, start_probabilities, measure_names, unseen_value)
    if spaces:
        states = spaces.encode_states(counted.states)
        actions = spaces.encode_actions()
    else:
        states = encode_logged_keys(counted.states, counted.nonterminal_states)
        actions = encode_logged_keys(counted.actions, counted.actions)
    if discount is None:
        discount = get_env_discount(env) if env else 1.0
    return counted.build_model(states, actions, discount)


def _count_transitions(
    rows: Iterable[LoggedRow],
    measure_names: tuple[str, ...],
    spaces: LoggedSpaces | None,
    episodes: EpisodeStarts | None,
) -> Counter[Transition]:
    counts: Counter[Transition] = Counter()
    for index, (row, truncated, episode_id) in enumerate(rows):
        try:
            state, action, reward, next_state, terminated, *measures = row
            if terminated not in (False, True) or len(measures) != len(measure_names):
                raise ValueError
            if spaces:
                state = spaces.add_observation(state)
                action = spaces.get_action_key(action)
                is_omitted = terminated and next_state is None
                next_state = state if is_omitted else spaces.add_observation(next_state)
            key = state, action, float(reward), next_state, bool(terminated), *map(float, measures)
            counts[key] += 1
            if episodes:
                episodes.add_step(episode_id, state, next_state, terminated or truncated)
        except ModelError as error:
            raise ModelError(f"row {index}: {error}") from None
        except TypeError, ValueError:
            fields = ", ".join([*LOG_ROLES, *measure_names])
            hint = "" if spaces else " with hashable labels, or env= for array observations"
            raise ModelError(f"row {index} is {row!r}; expected ({fields}){hint}") from None
        if index % _SIZE_CHECK_INTERVAL == 0:
            check_size("distinct transitions", len(counts), MAX_PYTHON_OUTCOMES)
    if not counts:
        raise ModelError("transitions is empty; expected at least one row")
    return counts

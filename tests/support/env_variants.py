"""One known transition table, implemented with many kinds of state storage and of sampling."""

import collections
import copy
import functools
import heapq
import random
import types

import gymnasium as gym
import numpy as np
import pandas as pd

import mdp_gym

MODULE_RNG = np.random.default_rng(0)
MODULE_STATE = {"state": 0}
MODULE_STACK = []
MODULE_LOG = []


def generate_table(rng):
    """Return `table[state][action]`, a list of (integer weight, next state, reward).

    The state `len(table)` is terminal.
    """
    state_count = int(rng.integers(3, 7))
    return [
        [
            [
                (int(rng.integers(1, 5)), int(next_state), float(rng.integers(-3, 4)))
                for next_state in rng.choice(state_count, rng.integers(1, 4), replace=False)
            ]
            for _ in range(2)
        ]
        for _ in range(state_count - 1)
    ]


def get_weights(outcomes):
    return [weight for weight, _, _ in outcomes]


def build_table_model(table):
    rows = [
        (state, action, next_state, weight / sum(get_weights(outcomes)), reward)
        for state, choices in enumerate(table)
        for action, outcomes in enumerate(choices)
        for weight, next_state, reward in outcomes
    ]
    return mdp_gym.from_arrays(*zip(*rows, strict=True), start=0, ends=[len(table)])


# Each storage function returns a getter and a setter for the state.
def store_in_attribute(env):
    return lambda: env.state, lambda state: setattr(env, "state", state)


def store_in_closure(env):
    stored_state = None

    def set_state(state):
        nonlocal stored_state
        stored_state = state

    return lambda: stored_state, set_state


def store_in_array_view(env):
    env.board = np.zeros((70, 70), int)
    corner = env.board[-1, -1:]
    return lambda: int(env.board[-1, -1]), corner.fill


def store_in_large_list(env):
    env.cells = [[0] * 30 for _ in range(30)]
    return lambda: env.cells[20][20], lambda state: env.cells[20].__setitem__(20, state)


def store_in_counter(env):
    env.counts = collections.Counter()
    return lambda: env.counts["state"], lambda state: env.counts.__setitem__("state", state)


def store_in_new_object(env):
    def set_state(state):
        env.game = types.SimpleNamespace(state=state)

    return lambda: env.game.state, set_state


def store_in_module(env):
    return lambda: MODULE_STATE["state"], lambda state: MODULE_STATE.update(state=state)


def store_in_set(env):
    env.members = set()

    def set_state(state):
        env.members.clear()
        env.members.update(range(state))

    return lambda: len(env.members), set_state


class Record:
    state = 0


def store_behind_copy(env):
    env.record = Record()
    return lambda: copy.copy(env.record).state, lambda state: setattr(env.record, "state", state)


def store_behind_vars(env):
    env.record = Record()
    return lambda: vars(env.record)["state"] + 0, lambda state: setattr(env.record, "state", state)


def store_in_module_list(env):
    def set_state(state):
        MODULE_STACK.clear()
        MODULE_STACK.extend(range(state))

    return lambda: len(MODULE_STACK), set_state


def store_in_aliased_list(env):
    def set_state(state):
        env.items = []
        env.views = (env.items,)
        env.items.append(state)

    return lambda: env.views[0][0], set_state


def store_in_heap(env):
    env.heap = []

    def set_state(state):
        env.heap.clear()
        heapq.heappush(env.heap, state)

    return lambda: heapq.heappop(env.heap), set_state


def store_in_data_frame(env):
    env.frame = pd.DataFrame({"state": [0]})

    def set_state(state):
        env.frame.iat[0, 0] = state

    return lambda: int(env.frame.iat[0, 0]), set_state


def store_in_metadata(env):
    env.metadata = {"render_modes": [], "spec": {"state": 0}}
    spec = env.metadata["spec"]
    return lambda: env.metadata["spec"]["state"], lambda state: spec.update(state=state)


# Each bookkeeping function returns a callback for `reset` and one for `step`, which takes the
# action. They have no effect on the dynamics.
def keep_nothing(env):
    return lambda: None, lambda action: None


def keep_episode_path(env):
    return lambda: setattr(env, "path", []), lambda action: env.path.append(action)


def keep_module_log(env):
    return lambda: None, lambda action: MODULE_LOG.append(action)


def keep_nested_log(env):
    def start_episode():
        env.episode = {"actions": []}

    return start_episode, lambda action: env.episode["actions"].append(action)


def keep_action_counts(env):
    env.action_array = np.zeros(2)
    env.action_counter = collections.Counter()

    def count_action(action):
        env.action_array[action] += 1
        env.action_counter[action] += 1

    return lambda: None, count_action


def keep_stale_action(env):
    env.previous_action = None

    def compare_action(action):
        env.is_repeated = env.previous_action == action
        env.previous_action = action

    return lambda: None, compare_action


def keep_cached_names(env):
    format_action = functools.cache("action {}".format)
    return lambda: None, lambda action: setattr(env, "action_name", format_action(action))


# Each sampler returns an index with probability proportional to its integer weight.
def sample_by_choice(env, weights):
    return env.np_random.choice(len(weights), p=np.divide(weights, sum(weights)))


def sample_by_cumulative_sum(env, weights):
    return int(np.argmax(np.cumsum(weights) > np.random.rand() * sum(weights)))  # noqa: NPY002


def sample_by_stdlib_choices(env, weights):
    return random.choices(range(len(weights)), weights)[0]


def sample_by_repeated_indices(env, weights):
    return np.repeat(range(len(weights)), weights)[MODULE_RNG.integers(sum(weights))]


def sample_by_rejection(env, weights):
    while True:
        index = env.legacy_rng.randint(len(weights))
        if env.legacy_rng.rand() * 4 < weights[index]:
            return index


def sample_by_bounded_rejection(env, weights):
    for _ in range(500):
        if (draw := random.randrange(sum(weights) + 2)) < sum(weights):
            return int(np.searchsorted(np.cumsum(weights), draw, "right"))
    raise RuntimeError


def sample_by_sequential_bernoulli(env, weights):
    for index, weight in enumerate(weights):
        if np.random.default_rng().random() < weight / sum(weights[index:]):
            return index


def sample_by_multinomial(env, weights):
    return env.np_random.multinomial(1, np.divide(weights, sum(weights))).argmax()


class PassThroughWrapper(gym.Wrapper):
    def step(self, action):
        return self.env.step(action)


class SwapActions(gym.Wrapper):
    def step(self, action):
        return self.env.step(1 - action)


def swap_actions_twice(env):
    return gym.wrappers.TransformAction(SwapActions(env), lambda action: 1 - action, None)


STORAGE_FUNCTIONS = [
    store_in_attribute,
    store_in_closure,
    store_in_array_view,
    store_in_large_list,
    store_in_counter,
    store_in_new_object,
    store_in_module,
    store_in_set,
    store_behind_copy,
    store_behind_vars,
    store_in_module_list,
    store_in_aliased_list,
    store_in_heap,
    store_in_data_frame,
    store_in_metadata,
]
BOOKKEEPING_FUNCTIONS = [
    keep_nothing,
    keep_episode_path,
    keep_module_log,
    keep_nested_log,
    keep_action_counts,
    keep_stale_action,
    keep_cached_names,
]
SAMPLERS = [
    sample_by_choice,
    sample_by_cumulative_sum,
    sample_by_stdlib_choices,
    sample_by_repeated_indices,
    sample_by_rejection,
    sample_by_bounded_rejection,
    sample_by_sequential_bernoulli,
    sample_by_multinomial,
]
WRAPPERS = [
    PassThroughWrapper,
    swap_actions_twice,
    gym.wrappers.RecordEpisodeStatistics,
    gym.wrappers.OrderEnforcing,
    lambda env: gym.wrappers.TimeLimit(env, 50),
    lambda env: gym.wrappers.TransformReward(env, lambda reward: reward + 0),
]


class TableVariantEnv(gym.Env):
    """Samples from `table`, with a storage function, a sampler and a bookkeeping function."""

    def __init__(self, table, storage_function, sampler, bookkeeping_function=keep_nothing):
        self.table = table
        self.sampler = sampler
        self.legacy_rng = np.random.RandomState(0)
        self.get_state, self.set_state = storage_function(self)
        self.record_reset, self.record_action = bookkeeping_function(self)
        self.total_steps = 0
        self.observation_space = gym.spaces.Discrete(len(table) + 1)
        self.action_space = gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.set_state(0)
        self.record_reset()
        return 0, {}

    def step(self, action):
        outcomes = self.table[self.get_state()][action]
        _, next_state, reward = outcomes[self.sampler(self, get_weights(outcomes))]
        self.set_state(next_state)
        self.record_action(action)
        self.total_steps += 1
        return next_state, reward, next_state == len(self.table), False, {"steps": self.total_steps}

"""Tests of system entropy, seeds from the clock, library generators and threads."""

import datetime
import os
import pickle
import random
import secrets
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from os import urandom
from queue import SimpleQueue
from threading import Thread

import numpy as np
import pytest
from custom_envs import make_one_step_env
from scipy import stats

from mdp_agents import solve
from mdp_gym import ModelError, explore

RARE = 1e-7  # verification alone would not observe an event of this probability


def call_in_new_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@pytest.mark.parametrize(
    ("draw_reward", "message"),
    [
        (lambda rng: os.urandom(3) == b"abc", "system entropy"),
        (lambda rng: urandom(3) == b"abc", "system entropy"),
        (lambda rng: secrets.randbelow(10**7) == 0, "system entropy"),
        (lambda rng: np.random.PCG64().random_raw() == 0, "random seed"),
        (lambda rng: random.Random(int(time.time()) // 1000).random(), "wall clock"),
        (lambda rng: np.random.default_rng(datetime.date.today().year).random(), "wall clock"),
        (lambda rng: call_in_new_thread(rng.random) < RARE, "in its thread"),
        (lambda rng: call_in_new_thread(lambda: random.Random().random()) < RARE, "in its thread"),
        (lambda rng: call_in_new_thread(np.random.default_rng) is None, "in its thread"),
        (lambda rng: stats.bernoulli.rvs(RARE), "inside a library"),
    ],
)
@pytest.mark.slow
def test_unscripted_entropy_is_rejected(draw_reward, message):
    with pytest.raises(ModelError, match=message):
        explore(make_one_step_env(draw_reward))


def test_draw_in_existing_thread_of_env_is_rejected():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        env = make_one_step_env(lambda rng: pool.submit(random.random).result() < RARE)
        with pytest.raises(ModelError, match="in its thread"):
            explore(env, ignore="handle_step.draw_reward.pool")


@pytest.mark.parametrize(
    "draw_reward",
    [
        lambda rng: random.Random(len("seven")).randrange(100),
        lambda rng: time.perf_counter() and random.Random(5).randrange(100),
    ],
)
def test_seed_that_does_not_depend_on_clock_is_accepted(draw_reward):
    assert solve(make_one_step_env(draw_reward)).start_value == random.Random(5).randrange(100)


@pytest.fixture
def unrelated_thread(monkeypatch):
    """Define `sys.evaluate_in_thread(source)`. Exploration does not inspect `sys`."""
    namespace = {"np": np, "os": os, "pickle": pickle, "random": random}
    namespace |= {"own_rng": np.random.default_rng(0), "own_random": random.Random(0)}
    requests = SimpleQueue()
    results = SimpleQueue()

    def serve_requests():
        for source in iter(requests.get, None):
            try:
                results.put(eval(source, namespace))
            except Exception as error:
                results.put(error)

    thread = Thread(target=serve_requests)
    thread.start()
    monkeypatch.setitem(vars(sys), "evaluate_in_thread", lambda x: requests.put(x) or results.get())
    yield
    requests.put(None)
    thread.join()


@pytest.mark.parametrize(
    "source",
    [
        "type(pickle.loads(pickle.dumps(random.Random(1)))) is random.Random",
        "pickle.loads(pickle.dumps(np.random.default_rng)) is np.random.default_rng",
        "type(random.random()) is type(np.random.rand()) is float",
        "len(os.urandom(2)) == 2",
        "own_rng.random() + own_random.random() < 2",
    ],
)
@pytest.mark.usefixtures("unrelated_thread")
@pytest.mark.slow
def test_unrelated_thread_is_unaffected(source):
    def draw_reward(rng):
        assert sys.evaluate_in_thread(source) is True
        return rng.integers(3)

    assert solve(make_one_step_env(draw_reward)).start_value == 1


@pytest.mark.usefixtures("unrelated_thread")
def test_library_draw_is_rejected_while_another_thread_shares_generator():
    def draw_reward(rng):
        sys.evaluate_in_thread("np.random.rand()")
        return stats.bernoulli.rvs(RARE)

    with pytest.raises(ModelError, match="inside a library"):
        explore(make_one_step_env(draw_reward))

"""Fingerprints distinguish what behaves differently, and are stable across processes."""

import os
import subprocess
import sys
from functools import cache, partial
from types import ModuleType

import numpy as np
import pytest

from mdp_agents import QLearning
from mdp_agents.experiments.fingerprints import compute_fingerprint


def define(source, value):
    namespace = {"__name__": "user_code", "VALUE": value, "QLearning": QLearning, "cache": cache}
    exec(source, namespace)
    return compute_fingerprint("learner", namespace["learner"])


@pytest.mark.parametrize(
    "source",
    [
        "learner = lambda env, seed: QLearning(env, seed, epsilon=VALUE)",
        "learner = (lambda value: lambda env, seed: value)(VALUE)",
        "def learner(env, seed, value=VALUE): return value",
        "def get(): return [VALUE for _ in range(1)]\ndef learner(env, seed): return get()",
        "@cache\ndef get(): return VALUE\ndef learner(env, seed): return get()",
        "class learner(QLearning): epsilon = VALUE",
        "class learner:\n  @property\n  def policy(self): return VALUE",
        "class A: pass\nconfig = A()\nconfig.x = VALUE\nlearner = lambda: config.x",
        "import types\nm = types.ModuleType('m')\nm.x = VALUE\nlearner = lambda: m.x",
        "import dataclasses\n@dataclasses.dataclass\nclass A: x: float\nlearner = A(VALUE)",
    ],
)
def test_fingerprint_depends_on_referenced_values(source):
    assert define(source, 0.1) == define(source, 0.1) != define(source, 0.2)


@pytest.mark.parametrize(
    "source",
    [
        "def learner():\n  import user_config\n  return user_config.x",
        "def learner():\n  from user_config import x\n  return x",
        "import user_config\nlearner = lambda name: getattr(user_config, name)",
        "import os\nlearner = lambda: os.environ['USER_X']",
    ],
)
def test_fingerprint_depends_on_external_configuration(source, monkeypatch):
    module = ModuleType("user_config")
    monkeypatch.setitem(sys.modules, "user_config", module)
    fingerprints = []
    for value in ("1", "2", "1"):
        module.x = value
        monkeypatch.setenv("USER_X", value)
        fingerprints.append(define(source, None))
    assert fingerprints[0] == fingerprints[2] != fingerprints[1]


def test_large_arrays_are_distinguished():
    features = np.eye(100)
    before = compute_fingerprint("learner", partial(QLearning, features=features))
    features[50, 51] = 1
    assert compute_fingerprint("learner", partial(QLearning, features=features)) != before


@pytest.mark.slow
def test_fingerprint_is_independent_of_hash_seed():
    program = """if True:
        from mdp_agents.experiments.fingerprints import compute_fingerprint
        print(compute_fingerprint("learner", lambda name: name in {"a", "b", "c", "d"}))
    """
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    }
    assert len(outputs) == 1

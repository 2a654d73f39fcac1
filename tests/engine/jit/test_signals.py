"""Ctrl-C while numba is imported."""

import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from subprocesses import run_python

from mdp_agents.engine.jit.signals import defer_sigint

INTERRUPT_IMPORT = """if True:
    import signal, sys
    import numpy as np
    from mdp_agents.engine.core.sparse_mdp import build_sparse_mdp
    from mdp_agents.engine.graph.reachable import find_reachable_states
    from mdp_agents.engine.jit.kernel import compile_eagerly
    from mdp_gym import DiceGameMDP

    class InterruptingFinder:
        def find_spec(self, name, path=None, target=None):
            if name == sys.argv[1]:
                sys.argv[1] = None
                signal.raise_signal(signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.meta_path.insert(0, InterruptingFinder())
    mdp = build_sparse_mdp(DiceGameMDP().model, 1)
    for _ in range(2):
        try:
            with compile_eagerly():
                print(find_reachable_states(mdp, np.arange(3) == 0).sum())
        except KeyboardInterrupt:
            print("interrupted")
"""


def test_sigint_is_delivered_after_context():
    events = []
    original_handler = signal.signal(signal.SIGINT, lambda *arguments: events.append("signal"))
    try:
        with defer_sigint():
            signal.raise_signal(signal.SIGINT)
            events.append("body")
    finally:
        signal.signal(signal.SIGINT, original_handler)
    assert events == ["body", "signal"]


def test_context_works_outside_main_thread():
    with ThreadPoolExecutor() as executor:
        assert executor.submit(defer_sigint()(lambda: 1)).result() == 1


@pytest.mark.slow
def test_sigint_during_import_keeps_process_and_cache_usable(tmp_path):
    def run_program(module_name):
        return run_python("-c", INTERRUPT_IMPORT, module_name, NUMBA_CACHE_DIR=str(tmp_path))

    assert run_program("").stdout == "2\n2\n"
    for module_name in ("numba.core.types.functions", "numba.np.linalg"):
        process = run_program(module_name)
        assert process.stdout == "interrupted\n2\n"
        assert "compiling" not in process.stderr

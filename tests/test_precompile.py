"""Ahead-of-time compilation."""

import pytest
from subprocesses import run_python


@pytest.mark.slow
def test_precompile_compiles_every_kernel():
    program = """if True:
        import gc, mdp_agents
        from mdp_agents.engine.jit.kernel import Kernel
        mdp_agents.precompile()
        for kernel in [value for value in gc.get_objects() if type(value) is Kernel]:
            print(kernel.function.__name__, len(kernel.get_dispatcher().signatures))
    """
    lines = run_python("-c", program).stdout.splitlines()
    assert len(lines) > 20
    assert not [line for line in lines if line.endswith(" 0")]

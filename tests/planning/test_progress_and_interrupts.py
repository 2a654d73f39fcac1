"""Long computations report their progress on request, and stop on SIGINT."""

import signal
import subprocess
import sys
import textwrap

import pytest
from examples import PROJECT_ROOT


def test_progress_bar_is_shown_only_on_request(tram, capsys, planner):
    planner(tram)
    assert "planning" not in capsys.readouterr().err
    planner(tram, progress=True)
    assert "100%" in capsys.readouterr().err


# Each statement is fast for `size = 20`, which loads the kernels, and very slow for `size = 700`.
LONG_STATEMENTS = {
    "infinite horizon": "solve(make_lake(size, 0.1).build_model())",
    "finite horizon": "solve(make_queues(size // 10, 1.0).build_model(), horizon=size**2 // 10)",
    "Monte Carlo": (
        "monte_carlo_evaluation(self_loop, [0], 1, max_steps=size**7, discount=1 - size**-5)"
    ),
}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send SIGINT to a subprocess")
@pytest.mark.parametrize("name", LONG_STATEMENTS)
def test_sigint_interrupts_long_call(name):
    program = textwrap.dedent(f"""
        import signal
        import sys

        import mdp_gym
        from mdp_agents import monte_carlo_evaluation, solve

        sys.path.append({str(PROJECT_ROOT / "scripts" / "benchmark")!r})
        from families import make_lake, make_queues

        signal.signal(signal.SIGINT, signal.default_int_handler)
        self_loop = mdp_gym.from_arrays([0], [0], [0], [1], [1], start=0)
        for size in (20, 700):
            {LONG_STATEMENTS[name]}
            print("ready", flush=True)
    """)
    with subprocess.Popen(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            with pytest.raises(subprocess.TimeoutExpired):
                process.wait(timeout=1.5)
            process.send_signal(signal.SIGINT)
            _, error_output = process.communicate(timeout=10)
            assert "KeyboardInterrupt" in error_output
        finally:
            process.kill()

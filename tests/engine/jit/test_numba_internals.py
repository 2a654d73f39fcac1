"""The check of numba's version, and the disk cache of compiled kernels."""

import re
import tomllib

import pytest
from examples import PROJECT_ROOT
from subprocesses import run_python

from mdp_agents.engine.jit.numba_internals import SUPPORTED_NUMBA_SERIES, check_numba_version

COMPILE_ONE_KERNEL = """if True:
    import numpy as np
    import mdp_gym
    from mdp_agents.engine.core.sparse_mdp import build_sparse_mdp
    from mdp_agents.engine.graph.reachable import find_reachable_states
    from mdp_agents.engine.jit.kernel import compile_eagerly
    mdp = build_sparse_mdp(mdp_gym.DiceGameMDP().model, 1)
    with compile_eagerly():
        print(find_reachable_states(mdp, np.array([False, True, False])).tolist())
"""


@pytest.mark.slow
def test_kernel_compiles_and_logs_hint_without_cache_directory():
    disable_cache = "from numba.core import caching; caching.CacheImpl._locator_classes = []\n"
    process = run_python("-c", disable_cache + COMPILE_ONE_KERNEL)
    assert process.stdout == "[False, True, False]\n"
    assert process.stderr.count("compiling") == 1
    assert "NUMBA_CACHE_DIR" in process.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suffix", "content"), [("nbi", b""), ("nbc", b""), ("nbc", b"\x80\x04junk")]
)
def test_corrupt_cache_file_is_recompiled_once(tmp_path, suffix, content):
    def run_kernel():
        return run_python("-c", COMPILE_ONE_KERNEL, NUMBA_CACHE_DIR=str(tmp_path))

    expected_output = run_kernel().stdout
    for path in tmp_path.rglob(f"*.{suffix}"):
        path.write_bytes(content)

    recompiling_process = run_kernel()
    assert recompiling_process.stdout == expected_output
    assert "compiling" in recompiling_process.stderr

    cached_process = run_kernel()
    assert cached_process.stdout == expected_output
    assert "compiling" not in cached_process.stderr


@pytest.mark.parametrize("version", ["0.6.8", "0.67.2", "0.680.0", "1.0.0rc1"])
def test_version_check_rejects_other_series(version):
    with pytest.raises(ImportError, match=re.escape(f"numba {version} is installed")):
        check_numba_version(version)


def test_supported_series_matches_package_requirement():
    project = tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text())["project"]
    [requirement] = [entry for entry in project["dependencies"] if entry.startswith("numba")]
    major, minor = map(int, SUPPORTED_NUMBA_SERIES.split("."))
    assert requirement.startswith(f"numba>={major}.{minor}.")
    assert requirement.endswith(f",<{major}.{minor + 1}")


@pytest.mark.slow
def test_compiling_with_unsupported_numba_raises_import_error():
    set_version = "import numba; numba.__version__ = '1.0.0'\n"
    process = run_python("-c", set_version + COMPILE_ONE_KERNEL, check=False)
    assert process.stderr.splitlines()[-1].startswith("ImportError: mdp-gym requires numba")

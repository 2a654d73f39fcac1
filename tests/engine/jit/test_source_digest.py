"""The source digest that invalidates cached kernels."""

import shutil
from pathlib import Path

import pytest
from examples import PROJECT_ROOT
from subprocesses import run_python

from mdp_agents import engine
from mdp_agents.engine.jit.source_digest import compute_source_digest

ENGINE_DIRECTORY = Path(engine.__file__).parent


@pytest.mark.parametrize(
    "kernel_directory",
    [ENGINE_DIRECTORY, ENGINE_DIRECTORY / "graph", ENGINE_DIRECTORY.parent / "simulation"],
    ids=lambda path: path.name,
)
@pytest.mark.slow
def test_digest_depends_on_every_engine_module(kernel_directory, monkeypatch, request):
    request.addfinalizer(compute_source_digest.cache_clear)
    sources = {path: path.read_bytes() for path in ENGINE_DIRECTORY.parent.rglob("*.py")}
    monkeypatch.setattr(Path, "read_bytes", lambda path: sources[path])
    engine_paths = list(ENGINE_DIRECTORY.rglob("*.py"))
    assert len(engine_paths) > 50

    digest = compute_source_digest(kernel_directory)
    for path in engine_paths:
        sources[path] += b"# edited"
        compute_source_digest.cache_clear()
        previous_digest = digest
        digest = compute_source_digest(kernel_directory)
        assert digest != previous_digest, path


@pytest.mark.slow
def test_cache_name_depends_on_engine_and_kernel_directory(tmp_path):
    package_directory = tmp_path / "mdp_agents"
    shutil.copytree(
        PROJECT_ROOT / "agents", package_directory, ignore=shutil.ignore_patterns("__pycache__")
    )
    program = """if True:
        from mdp_agents.engine.jit.kernel import Kernel
        from mdp_agents.simulation import samplers
        kernels = [value for value in vars(samplers).values() if type(value) is Kernel]
        print(kernels[0].function.__qualname__)
    """
    cache_names = set()
    for relative_path in (
        "engine/linear/gth_elimination.py",
        "engine/soft_bellman.py",
        "simulation/samplers.py",
    ):
        with (package_directory / relative_path).open("a") as file:
            file.write("# edited")
        cache_names.add(run_python("-c", program, PYTHONPATH=str(tmp_path)).stdout)
    assert len(cache_names) == 3

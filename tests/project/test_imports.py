"""Side effects and errors of importing the packages."""

from subprocesses import run_python


def test_making_env_imports_no_heavy_dependency():
    program = "import gymnasium, sys; gymnasium.make('mdp_gym:FlakyTram-v0'); print(*sys.modules)"
    module_names = set(run_python("-c", program).stdout.split())
    assert "mdp_gym" in module_names
    assert not module_names & {"numba", "matplotlib", "scipy", "mdp_agents"}


def test_import_by_directory_name_reports_package_name():
    assert "installs as mdp_agents" in run_python("-c", "import agents", check=False).stderr

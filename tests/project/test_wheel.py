"""The wheel contains the whole source tree and runs outside the checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

PROJECT_DIRECTORY = Path(__file__).parents[2]
PACKAGE_DIRECTORIES = {"mdp_gym": "mdp_gym", "mdp_agents": "agents"}


def list_modules(directory):
    return {path.relative_to(directory) for path in directory.rglob("*.py")}


@pytest.mark.slow
def test_installed_wheel_solves_tram(tmp_path):
    # Build from a copy, because setuptools would add stale modules from an existing build/.
    source_directory = tmp_path / "source"
    ignored = shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build", "site")
    shutil.copytree(PROJECT_DIRECTORY, source_directory, ignore=ignored)
    uv = find_uv_bin()
    subprocess.run([uv, "build", "--wheel", "--out-dir", tmp_path, source_directory], check=True)
    [wheel] = tmp_path.glob("*.whl")
    target = tmp_path / "installed"
    install = [uv, "pip", "install", "--python", sys.executable, "--no-deps", "--target", target]
    subprocess.run([*install, wheel], check=True)

    for package, directory in PACKAGE_DIRECTORIES.items():
        assert list_modules(target / package) == list_modules(PROJECT_DIRECTORY / directory)
        assert (target / package / "py.typed").exists()

    # PYTHONPATH takes precedence over the editable install.
    environment = os.environ | {"PYTHONPATH": str(target)}
    command = [shutil.which("mdp-gym", path=target / "bin"), "solve", "FlakyTram-v0", "--json"]
    output = subprocess.check_output(command, cwd=tmp_path, env=environment)
    assert json.loads(output)["start_value"] == pytest.approx(-22 / 3)

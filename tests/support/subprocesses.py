"""Run Python in a subprocess, for tests that need a fresh interpreter."""

import os
import subprocess
import sys

from examples import PROJECT_ROOT


def run_python(*arguments, check=True, **environment):
    """Run Python in the project root with extra `environment` variables, and capture its output."""
    return subprocess.run(
        [sys.executable, *arguments],
        check=check,
        cwd=PROJECT_ROOT,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )

"""The examples in the manual and in docstrings run, and the manual's links resolve."""

import doctest
import inspect
import re
import shutil
from pathlib import Path

import pytest
from matplotlib import pyplot

import mdp_agents
import mdp_gym
from mdp_agents import cli, plot

PROJECT_DIRECTORY = Path(__file__).parents[2]
PAGES = [PROJECT_DIRECTORY / "README.md", *sorted(PROJECT_DIRECTORY.glob("docs/**/*.md"))]
PUBLIC_OBJECTS = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in (mdp_gym, mdp_agents, plot)
    for name in module.__all__
    if inspect.isfunction(getattr(module, name)) or inspect.isclass(getattr(module, name))
}


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    """Run in a temporary directory, since the examples read docs/ and write files."""
    shutil.copytree(PROJECT_DIRECTORY / "docs", tmp_path / "docs")
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


def run_doctest(example):
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
    assert not runner.run(example, clear_globs=False).failed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.slow
def test_page_examples_run(page):
    namespace = {}
    for language, code in re.findall(r"```(\w*)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
        if language == "python":
            exec(code, namespace)
        elif language == "pycon":
            example = doctest.DocTestParser().get_doctest(code, namespace, page.name, None, 0)
            run_doctest(example)
            namespace = example.globs
        elif language == "sh":
            for arguments in re.findall(r"mdp-gym ([^#\n]+)", code):
                assert cli.run_command(arguments.split()) == 0


def test_page_links_resolve():
    broken_links = [
        (page.name, target)
        for page in PAGES
        for target in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8"))
        if not (page.parent / target).exists()
    ]
    assert not broken_links


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_docstring_examples_run(name):
    public_object = PUBLIC_OBJECTS[name]
    assert public_object.__doc__
    # Empty globals: an example must import what it uses.
    for example in doctest.DocTestFinder().find(public_object, name, globs={}):
        run_doctest(example)

"""The code in the README, the manual and the gallery runs as it stands.

A page's blocks run in order in one folder. Except for the README and the tutorial, it holds a small simulated
``study/``, its ``cohort/`` and a ``run/``. A block after ``<!-- not run: reason -->`` is left out.
"""

import contextlib
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import geosurf as gs
from geosurf.cli.app import app

pytestmark = pytest.mark.usefixtures("fresh_start")

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
BLOCK = re.compile(r"^(<!-- not run: .*? -->\n)?```(python|sh)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def blocks(page):
    return [(language, code) for skipped, language, code in BLOCK.findall(page.read_text("utf-8")) if not skipped]


def geosurf(*arguments):
    """In this process, which saves importing torch for each command."""
    assert not app([str(argument) for argument in arguments], standalone_mode=False)


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    with contextlib.chdir(folder):
        study = gs.simulate({"CN": 30, "MCI": 14, "AD": 18, "FTD": 10}, effect=1.5).write("study")
        geosurf("prepare", *study, "--order", "3", "--out", "cohort")
        geosurf("train", "cohort", "--target", "diagnosis", "--classes", "CN,AD", "--out", "run")
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_a_page_runs(page, tmp_path, request):
    if page.name not in ("README.md", "tutorial.md"):
        shutil.copytree(request.getfixturevalue("prepared"), tmp_path, dirs_exist_ok=True)
    names = {"__name__": "__main__"}
    for language, code in blocks(page):
        if language == "python":
            exec(compile(code, str(page), "exec"), names)
            continue
        for words in filter(None, (shlex.split(line, comments=True) for line in code.replace("\\\n", "").splitlines())):
            assert words[0] == "geosurf", "mark a block of other commands as not run"
            geosurf(*words[1:])


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda script: script.name)
def test_an_example_runs_and_shows_something(script, monkeypatch, capsys, request):
    if "GEOSURF_TEST_DATA" in script.read_text("utf-8"):
        monkeypatch.setenv("GEOSURF_TEST_DATA", str(request.getfixturevalue("real_data")))
    monkeypatch.setattr(sys, "argv", [str(script)])
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text("utf-8"))
    targets = [link.partition("#")[0] for link in re.findall(r"\]\(([^)\s]+)\)", prose) if "://" not in link]
    assert [target for target in targets if not (page.parent / target).exists()] == []

import importlib
import sys

import pytest

from geosurf.models.digest import code_digest

FILES = {
    "plug_main": """
import functools, numpy as np, torch
import plug_whole
from plug_sibling import squash

SCALE, DROPPED, TABLE, CACHE = 2.0, [], np.arange(2000), {}
STEPS = {"one": lambda x: x + 11}

@functools.cache
def cached(): return 12

@torch.no_grad()
def quiet(x, shift=13): return x + shift

def unrelated(): return 14

class Base(torch.nn.Module):
    @property
    def size(self): return 15

class Part(Base):
    def forward(self, x):  # a remark
        from plug_late import late
        CACHE[x] = len(DROPPED) + TABLE.sum()
        return [late(squash(quiet(step(x)))) * SCALE * cached() + plug_whole.LEVEL for step in STEPS.values()]
""",
    "plug_sibling": "def inner(x): return x * 21\ndef squash(x): return inner(x)\n",
    "plug_whole": "LEVEL = 31\n",
    "plug_late": "def late(x): return x - 41\n",
}


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def part(old="", new=""):
        for name, text in FILES.items():
            (tmp_path / f"{name}.py").write_text(text.replace(old, new))
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        return importlib.import_module("plug_main").Part

    return part


@pytest.mark.parametrize(
    "edit",
    [
        ("2.0", "2.5"),
        ("[], ", "[3], "),
        ("2000", "2001"),
        *((n, "99") for n in ["11", "12", "13", "15", "21", "31", "41"]),
    ],
)
def test_an_edit_to_anything_that_a_part_uses_shows(load, edit):
    assert code_digest(load()) != code_digest(load(*edit))


@pytest.mark.parametrize("edit", [("14", "99"), ("a remark", "another\n"), ("class Base", "OTHER = 1\nclass Base")])
def test_other_edits_do_not(load, edit):
    assert code_digest(load()) == code_digest(load(*edit))


def test_running_a_part_does_not_change_it(load):
    before = code_digest(part := load())
    part()(1)
    assert code_digest(part) == before

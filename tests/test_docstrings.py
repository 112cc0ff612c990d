"""Every public name has a docstring that stands alone, and every example in a docstring runs as it is written."""

import ast
import doctest
import inspect
import re
from importlib import import_module
from pathlib import Path

import pytest

import geosurf as gs

PACKAGE = Path(gs.__file__).parent


def public(package):
    for name in package.__all__:
        if inspect.ismodule(thing := getattr(package, name)):
            yield from public(thing)
        else:
            yield name, thing


PUBLIC = dict(public(gs))


def described(thing):
    """The names under Parameters and Attributes, in its docstring or, for a class, in one of its bases'."""
    text = "\n\n".join(inspect.cleandoc(each.__doc__ or "") for each in getattr(thing, "__mro__", [thing]))
    sections = re.findall(r"^(?:Parameters|Attributes)\n-+\n(.*?)(?=^\w+\n-+$|\Z)", text, re.MULTILINE | re.DOTALL)
    return set(re.findall(r"\w+", " ".join(re.findall(r"^(\S.*)\n +\S", "\n".join(sections), re.MULTILINE))))


def examples():
    for path in sorted(PACKAGE.rglob("*.py")):
        module = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
        for owner in ast.parse(path.read_text("utf-8")).body:
            for node in ast.walk(owner):
                if isinstance(node, ast.ClassDef | ast.FunctionDef) and ">>>" in (ast.get_docstring(node) or ""):
                    yield pytest.param(module, owner.name, ast.get_docstring(node), id=f"{module}-{node.name}")


@pytest.mark.parametrize("thing", PUBLIC.values(), ids=list(PUBLIC))
def test_a_public_name_has_its_parameters_and_an_example(thing):
    assert ">>>" in (thing.__doc__ or "")
    if not (inspect.isclass(thing) and issubclass(thing, Exception)):
        parameters = inspect.signature(thing).parameters.values()
        named = {each.name for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}
        assert {name for name in named if not name.startswith("_")} - described(thing) == set()


@pytest.mark.usefixtures("fresh_start")
@pytest.mark.parametrize(("module", "owner", "text"), list(examples()))
def test_an_example_gives_what_it_shows(module, owner, text):
    """A public name's example imports all that it uses. An internal one's may use the names of its module."""
    names = {} if owner in PUBLIC else vars(import_module(module))
    test = doctest.DocTestParser().get_doctest(text, {**names, "__name__": "__main__"}, owner, module, 0)
    report = []
    result = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test, out=report.append)
    assert not result.failed, "".join(report)

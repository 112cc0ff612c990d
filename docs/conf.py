"""Sphinx's settings. The pages on the commands and on Python are filled in from the code."""

import inspect
import re
from typing import Any

import typer
from sphinx.application import Sphinx

import geosurf
from geosurf.cli.app import app as commands

project, release = "geosurf", geosurf.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
templates_path = ["templates"]
exclude_patterns = ["templates"]

autosummary_imported_members = True
autosummary_context = {
    "top_level": geosurf.__all__,
    "subpackages": [name for name in geosurf.__all__ if inspect.ismodule(getattr(geosurf, name))],
}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_inherit_docstrings = False
napoleon_google_docstring = False
napoleon_attr_annotations = False
napoleon_custom_sections = [("Attributes", "params_style")]  # which allows several names on a line
napoleon_use_param = napoleon_use_rtype = False
default_role = "code"

html_theme = "furo"
html_title = f"geosurf {release}"
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_show_copyright = html_show_sourcelink = False


def _prose(text: str) -> str:
    """Help text as Markdown, in which options and quoted examples stay as they are typed."""
    return re.sub(r"`[^`]*`|(--[a-z-]+|(?<!\w)'[^']+'(?!\w))", lambda found: f"`{found[0].strip('`')}`", text)


def _row(parameter: Any) -> str:
    is_option = parameter.param_type_name == "option"
    names = [*parameter.opts, *parameter.secondary_opts] if is_option else [parameter.name.upper()]
    default = parameter.default
    if parameter.secondary_opts:
        default = names[0] if default else names[-1]
    shown = "required" if parameter.required else "" if default is None or default is False else f"`{default}`"
    return f"| {', '.join(f'`{name}`' for name in names)} | {shown} | {_prose(parameter.help or '')} |"


def _section(name: str, command: Any) -> str:
    arguments = [each.name.upper() for each in command.params if each.param_type_name == "argument"]
    usage = f"```text\n{' '.join(['geosurf', name, *arguments])}{' [OPTIONS]' * bool(command.params)}\n```"
    table = "\n".join(["| Argument | Default | Meaning |", "|---|---|---|", *map(_row, command.params)])
    return "\n\n".join([f"## {name}", _prose(inspect.cleandoc(command.help)), usage, table * bool(command.params)])


def _add_commands(app: Sphinx, page: str, source: list[str]) -> None:
    if page == "reference/commands":
        group: Any = typer.main.get_command(commands)
        source[0] += "".join(f"\n\n{_section(name, command)}" for name, command in group.commands.items())


def _skip_foreign(app: Sphinx, what: str, name: str, member: Any, skip: bool, options: Any) -> bool:
    """Leave out what a class has from torch, scikit-learn or Python itself."""
    home = getattr(getattr(member, "fget", None) or getattr(member, "func", member), "__module__", None) or "geosurf"
    return skip or not home.startswith("geosurf")


def _without_type(app: Sphinx, what: str, name: str, member: Any, options: Any, lines: list[str]) -> None:
    """Napoleon takes all before the first colon of a property's docstring for its type, so give it an empty one."""
    if what in ("attribute", "property") and lines and ": " in lines[0]:
        lines[0] = f": {lines[0]}"


def setup(app: Sphinx) -> None:
    app.connect("source-read", _add_commands)
    app.connect("autodoc-skip-member", _skip_foreign)
    app.connect("autodoc-process-docstring", _without_type, priority=400)

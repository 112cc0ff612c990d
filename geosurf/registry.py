"""Names for backbones, heads and tasks: ours, the user's, and those of other installed packages."""

import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from numbers import Integral, Real
from pathlib import Path
from pkgutil import iter_modules
from typing import Any, Generic, TypeVar

from geosurf.errors import InputError

Part = TypeVar("Part")
_NUMBERS: dict[str, Any] = {"int": Integral, "int | None": Integral | None, "float": Real, "float | None": Real | None}


class Registry(Generic[Part]):
    """The subclasses of ``base`` by name. ``package`` holds the built-in ones and names the entry-point group."""

    def __init__(self, base: type[Part], package: str) -> None:
        self._base, self._package, self._kind = base, package, base.__name__.lower()
        self._classes: dict[str, type[Part]] = {}
        self._unlisted: set[str] = set()

    def register(self, name: str, *, listed: bool = True) -> Callable[[type[Part]], type[Part]]:
        """A class decorator that makes the class available under ``name``.

        ``listed=False`` is for a part that only one preset can use, and leaves it out of :meth:`names`.
        """

        def add(cls: type[Part]) -> type[Part]:
            if not (isinstance(cls, type) and issubclass(cls, self._base)):
                raise InputError(f"The {self._kind} {name!r} must be a subclass of geosurf.{self._base.__name__}.")
            if not cls.__module__.startswith(f"{self._package}."):
                self._import_built_in()
            taken = self._classes.get(name, cls)
            # The same definition run again, as in a notebook, replaces itself.
            if _place(taken) != _place(cls):
                raise InputError(f"{taken.__module__} already has a {self._kind} named {name!r}. Choose another name.")
            self._classes[name] = cls
            if not listed:
                self._unlisted.add(name)
            return cls

        return add

    def names(self) -> list[str]:
        """Every available name, sorted."""
        self._import_built_in()
        return sorted({*self._classes, *entry_points(group=self._package).names} - self._unlisted)

    def name_of(self, cls: type[Part]) -> str:
        """The name under which a class, or an earlier run of its definition, is registered."""
        return next(name for name, each in self._classes.items() if _place(each) == _place(cls))

    def get(self, name: str) -> type[Part]:
        """The class registered under ``name``."""
        if not isinstance(name, str):
            raise InputError(
                f"A stored model holds its {self._kind}'s name, so register {getattr(name, '__name__', name)} with "
                f"@geosurf.register_{self._kind}('name'), and pass that name."
            )
        if name not in self._classes:
            self._import_built_in()
        if name not in self._classes:
            for entry in entry_points(group=self._package, name=name):
                try:
                    loaded = entry.load()
                except ImportError as error:
                    raise InputError(f"The {self._kind} {name!r} ({entry.value}) fails to import: {error}") from error
                if isinstance(loaded, type):
                    self.register(name)(loaded)
        if name not in self._classes:
            raise InputError(
                f"There is no {self._kind} named {name!r}. Choose from {', '.join(self.names())}, or install or import "
                "the code that registers it (geosurf --import FILE.py COMMAND …)."
            )
        return self._classes[name]

    def options(self, name: str) -> dict[str, Any]:
        """The options of a part, which are its constructor's arguments with defaults."""
        return self.arguments(self.get(name))

    @staticmethod
    def arguments(function: Callable[..., Any]) -> dict[str, Any]:
        """The arguments of ``function`` that have defaults."""
        parameters = inspect.signature(function).parameters.values()
        return {each.name: each.default for each in parameters if each.default is not each.empty}

    def describe(self, name: str) -> str:
        """The first line of a part's docstring and a line of its options, or why it can't be imported."""
        try:
            summary = (self.get(name).__doc__ or "").strip().partition("\n")[0]
        except InputError as error:
            return str(error)
        return f"{summary}\n{', '.join(f'{option}={value}' for option, value in self.options(name).items())}".strip()

    def resolve(self, name: str, given: Mapping[str, Any]) -> dict[str, Any]:
        """``given`` completed by the defaults, so that a stored model does not change when a default does."""
        defaults = self.options(name)
        if unknown := sorted(set(given) - set(defaults)):
            raise InputError(
                f"The {self._kind} {name!r} has no option {', '.join(unknown)}. "
                f"It has: {', '.join(defaults) or 'none'}."
            )
        hints = {each.name: each.annotation for each in inspect.signature(self.get(name)).parameters.values()}
        for option, value in given.items():
            # An option that is not declared a number is left to its part to check.
            kinds = _NUMBERS.get(str(getattr(hints[option], "__name__", hints[option])))
            if kinds and not isinstance(value, kinds):
                kind = "a number" if isinstance(0.5, kinds) else "a whole number"
                raise InputError(f"The option {option} of the {self._kind} {name!r} is {kind}; got {value!r}.")
        return {**defaults, **given}

    def _import_built_in(self) -> None:
        for module in iter_modules(import_module(self._package).__path__):
            import_module(f"{self._package}.{module.name}")


def _place(cls: type) -> tuple[str, str]:
    return cls.__module__, cls.__qualname__


def import_files(paths: Sequence[Path]) -> None:
    """Run a user's Python files, which register their own parts."""
    for path in paths:
        spec = spec_from_file_location(f"geosurf_user_{path.stem}", path)
        if not path.is_file() or spec is None or spec.loader is None:
            raise InputError(
                f"{path} can't be imported: it {'is not a Python file' if path.exists() else 'does not exist'}."
            )
        # As for a script, the modules beside it can be imported.
        if (folder := str(path.resolve().parent)) not in sys.path:
            sys.path.append(folder)
        sys.modules[spec.name] = module = module_from_spec(spec)
        spec.loader.exec_module(module)

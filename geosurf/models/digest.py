"""Telling whether a user's plug-in still computes what it did: a digest of the code and constants that it reaches."""

import dis
import hashlib
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd
import torch

_LIBRARY_FOLDERS = [sysconfig.get_path(name) for name in ("stdlib", "platstdlib")]
# What Python itself keeps in a class or module, which moves with comments and line numbers, or is a cache.
_BOOKKEEPING = {
    "__doc__",
    "__firstlineno__",
    "__dict__",
    "__weakref__",
    "__slotnames__",
    "__annotations__",
    "_abc_impl",
}

# A container that was empty when first seen is a cache or a log: what the running code puts there is not an edit.
_first_empty: dict[int, Any] = {}


def code_digest(*parts: Any) -> str:
    """A digest of classes or functions, and of every function, class, module and constant of the user's that they use.

    It is taken from the loaded code, so it also serves a notebook. Comments and unrelated definitions in the same file
    leave it as it is. geosurf and installed libraries, other than the package of a part itself, enter by name alone.
    """
    packages = {getattr(part, "__module__", "").partition(".")[0] for part in parts} - {"geosurf"}
    return hashlib.sha256("\n".join(_Walk(packages).words(parts)).encode(errors="replace")).hexdigest()


class _Walk:
    def __init__(self, packages: set[str]) -> None:
        self.packages = packages
        self.seen: dict[int, Any] = {}

    def is_users(self, module: str | None) -> bool:
        package = (module or "").partition(".")[0]
        if package == "geosurf" or package in self.packages:
            return package != "geosurf"
        loaded = vars(sys.modules[module]) if module in sys.modules else {}
        if place := loaded.get("__file__") or next(iter(loaded.get("__path__", ())), None):
            installed = {"site-packages", "dist-packages"} & set(Path(place).parts)
            return not installed and not any(map(Path(place).is_relative_to, _LIBRARY_FOLDERS))
        return package == "__main__"

    def words(self, value: Any) -> Iterator[str]:
        """``value`` as text that is the same in every process."""
        if isinstance(value, torch.Tensor):
            value = value.detach().to_dense().cpu().double().numpy()
        if isinstance(value, pd.DataFrame | pd.Series):
            value = value.to_csv()
        if isinstance(value, np.ndarray):
            content = repr(value.tolist()).encode() if value.dtype.hasobject else value.tobytes()
            yield f"{value.shape} {hashlib.sha256(content).hexdigest()}"
        elif value is None or isinstance(value, str | bytes | int | float):
            yield repr(value)
        elif isinstance(value, tuple):
            yield f"({len(value)}"
            for each in value:
                yield from self.words(each)
        elif id(value) in self.seen:
            yield f"again {getattr(value, '__qualname__', '')}"
        else:
            self.seen[id(value)] = value
            yield from self.words(self.content(value))

    def content(self, value: Any) -> Any:
        """What an object is made of."""
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, value.co_varnames, value.co_consts
        if isinstance(value, FunctionType) and self.is_users(value.__globals__.get("__name__")):
            cells = tuple(cell.cell_contents for cell in value.__closure__ or () if cell != CellType())
            used = tuple(_globals_used(value.__code__, value.__globals__))
            return value.__code__, value.__defaults__, tuple((value.__kwdefaults__ or {}).items()), cells, used
        if isinstance(value, ModuleType):
            own = list(vars(value).items()) if self.is_users(value.__name__) else []
            return value.__name__, *(item for item in own if not item[0].startswith("__"))
        if isinstance(value, type):
            own = list(vars(value).items()) if self.is_users(value.__module__) else []
            kept = [item for item in own if item[0] not in _BOOKKEEPING]
            return value.__qualname__, *(value.__bases__ if own else ()), *kept
        if isinstance(value, dict | list | set) and (not value or id(value) in _first_empty):
            _first_empty[id(value)] = value
            return ()
        if isinstance(value, Mapping):
            return tuple(value.items())
        if isinstance(value, list | set | frozenset):
            return tuple(value if isinstance(value, list) else sorted(value, key=repr))
        if isinstance(value, partial):
            return value.func, value.args, tuple(value.keywords.items())
        if isinstance(value, property | cached_property):
            return value.fget if isinstance(value, property) else value.func
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if callable(value) and hasattr(value, "__wrapped__"):
            return value.__wrapped__
        if isinstance(value, torch.nn.Module) or self.is_users(type(value).__module__):
            return type(value), tuple(getattr(value, "__dict__", {}).items()) or _plain(value)
        return _plain(value)


def _plain(value: Any) -> str:
    return re.sub(r"0x[0-9a-fA-F]+", "", repr(value))


def _globals_used(code: CodeType, namespace: dict[str, Any]) -> Iterator[Any]:
    """The values that a function reads from its module, and the modules that it imports when it runs."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    assigned = {step.argval for step in steps if step.opname == "STORE_GLOBAL"}
    for number, step in enumerate(steps):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval not in assigned:
            yield namespace.get(step.argval)
        elif step.opname == "IMPORT_NAME":
            level, names = (each.argval for each in steps[number - 2 : number])
            with suppress(ImportError):
                yield __import__(step.argval, namespace, None, names, level)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _globals_used(inner, namespace)

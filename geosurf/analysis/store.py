"""A fitted analysis as a JSON tree with ``.npy`` and Parquet leaves.

The tree holds the names of fields and never of classes: what a node becomes is read from the annotation of the field
that holds it. So a class may be renamed or moved freely, a new field needs a default, and a renamed or reshaped field
needs a step in :func:`_from_format_1`.
"""

from dataclasses import fields, is_dataclass
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

import numpy as np
import pandas as pd

FORMAT_VERSION = 2


def write_tree(value: Any, folder: Path, name: str) -> Any:
    """``value`` as JSON, whose arrays and tables are written to ``folder`` under names that begin with ``name``."""
    if isinstance(value, pd.DataFrame):
        value.to_parquet(folder / f"{name}.parquet")
        return {"table": f"{name}.parquet"}
    if isinstance(value, np.ndarray):
        np.save(folder / f"{name}.npy", value, allow_pickle=False)
        return {"array": f"{name}.npy"}
    if is_dataclass(value):
        names = [each.name for each in fields(value)]
        return {"items": {each: write_tree(getattr(value, each), folder, f"{name}.{each}") for each in names}}
    if isinstance(value, dict):  # keys may be users' text, so files are named by position
        return {"items": dict(zip(value, write_tree(list(value.values()), folder, name), strict=True))}
    if isinstance(value, list | tuple):
        return [write_tree(item, folder, f"{name}.{index}") for index, item in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def read_trees(manifest: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A manifest's trees as dicts, lists, arrays and tables, with the fields of today's format."""
    trees = {name: _read(node, folder) for name, node in manifest.items()}
    return _from_format_1(trees) if manifest["format_version"] == 1 else trees


def build(kind: Any, tree: Any) -> Any:
    """The value of type ``kind`` that a tree from :func:`read_trees` stands for."""
    origin, arguments = get_origin(kind), get_args(kind)
    if tree is None:
        return None
    if origin is UnionType:
        return build(next(each for each in arguments if each is not NoneType), tree)
    if isinstance(kind, type) and is_dataclass(kind):
        kinds = get_type_hints(kind)
        return kind(**{name: build(kinds[name], part) for name, part in tree.items()})
    if origin is dict:
        return {key: build(arguments[1], item) for key, item in tree.items()}
    if origin in (list, tuple):
        return origin(build(arguments[0], item) for item in tree)
    return tree


def _read(node: Any, folder: Path) -> Any:
    match node:
        case {"table": name}:
            return pd.read_parquet(folder / Path(name).name)
        case {"array": name}:
            return np.load(folder / Path(name).name, allow_pickle=False)
        case {"items": items} | {"record": _, "fields": items}:  # format 1 named the class too
            return {key: _read(item, folder) for key, item in items.items()}
        case list():
            return [_read(item, folder) for item in node]
    return node


def _from_format_1(trees: dict[str, Any]) -> dict[str, Any]:
    """Format 1's fields under today's names."""
    scorer, trees["settings"] = trees["scorer"], trees["settings"] | {"curves": False}
    ranges, levels = scorer["design"]["ranges"], scorer["design"]["levels"]
    # Its design matrix was the intercept, each number that varies scaled to ±1, and each level but the first.
    numbers = [
        {"name": name, "mean": (low + high) / 2, "scale": (high - low) / 2 or 1.0, "limits": [low, high]}
        for name, (low, high) in ranges.items()
    ]
    scorer["design"] = {"covariates": numbers + [{"name": name, "levels": each} for name, each in levels.items()]}
    had = [low < high for low, high in ranges.values()] + [n > 0 for each in levels.values() for n in range(len(each))]
    for subspace in scorer["subspaces"]:
        coefficients, sd = subspace["norms"]["coefficients"], subspace["norms"]["sd"]
        effects = np.zeros((len(had), len(sd)))
        effects[np.array(had, bool)] = coefficients[1:]
        subspace["norms"] = {"design": scorer["design"], "mean": coefficients[0], "effects": effects, "sd": sd}
    return trees

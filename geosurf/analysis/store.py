"""A fitted analysis as JSON, ``.npy`` and Parquet. The records' class and field names are the stored format."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from geosurf.analysis.change import Retest
from geosurf.analysis.clusters import Clusters
from geosurf.analysis.confidence import Calibration, Calibrator, Classifier
from geosurf.analysis.features import Features
from geosurf.analysis.norms import Design, Norms
from geosurf.analysis.reference import Reference, Scorer
from geosurf.analysis.subspace import Axes, Subspace
from geosurf.analysis.survival import Survival
from geosurf.analysis.trajectories import Trajectories

FORMAT_VERSION = 1
_RECORDS = {
    record.__name__: record
    for record in (
        *(Reference, Trajectories, Survival, Calibration),
        *(Scorer, Features, Design, Subspace, Norms, Axes, Classifier, Calibrator, Clusters, Retest),
    )
}


def pack(value: Any, folder: Path, name: str) -> Any:
    """``value`` as JSON, whose arrays and tables are written to ``folder`` under names that begin with ``name``."""
    if isinstance(value, pd.DataFrame):
        value.to_parquet(folder / f"{name}.parquet")
        return {"table": f"{name}.parquet"}
    if isinstance(value, np.ndarray):
        np.save(folder / f"{name}.npy", value, allow_pickle=False)
        return {"array": f"{name}.npy"}
    if type(value) in _RECORDS.values():
        parts = {each.name: pack(getattr(value, each.name), folder, f"{name}.{each.name}") for each in fields(value)}
        return {"record": type(value).__name__, "fields": parts}
    if isinstance(value, dict):  # keys may be users' text, so files are named by position
        return {"items": dict(zip(value, pack(list(value.values()), folder, name), strict=True))}
    if isinstance(value, list | tuple):
        return [pack(item, folder, f"{name}.{index}") for index, item in enumerate(value)]
    return value.item() if isinstance(value, np.generic) else value


def unpack(value: Any, folder: Path) -> Any:
    """The inverse of :func:`pack`."""
    match value:
        case {"table": name}:
            return pd.read_parquet(folder / Path(name).name)
        case {"array": name}:
            return np.load(folder / Path(name).name, allow_pickle=False)
        case {"record": record, "fields": parts}:
            return _RECORDS[record](**{name: unpack(part, folder) for name, part in parts.items()})
        case {"items": items}:
            return {key: unpack(item, folder) for key, item in items.items()}
        case list():
            return [unpack(item, folder) for item in value]
    return value

"""Telling whether an interrupted job had the same inputs as this one."""

import hashlib
import json
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import pandas as pd

from geosurf import __version__
from geosurf.data.cohort import Cohort
from geosurf.mesh.mesh import Mesh


def fingerprint(cohort: Cohort, *settings: Any) -> str:
    """A digest of a cohort's tables, surface and maps, and of ``settings``, in which arrays and tables count whole."""
    about = [__version__, cohort.features, cohort.surface, cohort.id_column, cohort.table, cohort.regions, settings]
    digest = hashlib.sha256(json.dumps(about, default=_content, sort_keys=True).encode())
    for block in cohort.blocks():
        digest.update(np.ascontiguousarray(block).data)
    return digest.hexdigest()


def _content(value: Any) -> Any:
    """What JSON can't hold, in full: the ``repr`` of a long array leaves its middle out."""
    if isinstance(value, pd.DataFrame | pd.Series):
        return value.to_csv(index=False)
    if isinstance(value, Mesh):
        return [value.faces, value.mask]
    if is_dataclass(value) and not isinstance(value, type):
        return [type(value).__name__, *(getattr(value, each.name) for each in fields(value))]
    if not hasattr(value, "__array__"):
        return repr(value)
    array = np.asarray(value)
    return array.tolist() if array.dtype == object else [array.shape, hashlib.sha256(array.tobytes()).hexdigest()]

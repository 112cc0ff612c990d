"""Telling whether an interrupted job had the same inputs as this one."""

import hashlib
import json
from typing import Any

import numpy as np

from geosurf import __version__
from geosurf.data.cohort import Cohort


def fingerprint(cohort: Cohort, *settings: Any) -> str:
    """A digest of a cohort's table and maps, and of ``settings``."""
    digest = hashlib.sha256(json.dumps([__version__, cohort.features, settings], default=repr, sort_keys=True).encode())
    digest.update(cohort.table.to_csv().encode())
    for block in cohort.blocks():
        digest.update(np.ascontiguousarray(block).data)
    return digest.hexdigest()

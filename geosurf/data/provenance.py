"""How a cohort's maps were made, as far as a model must know. It is plain JSON, and holds no id and no path.

``route`` is array, maps, stack, sphere, qcache or native. ``features`` gives for each feature, where known:

- ``source_order``: the icosphere order at which it was read, cleaned and smoothed;
- ``fwhm``: all its smoothing in millimetres, and ``added_fwhm``: the part of it that geosurf did;
- ``spread``: for sulcal depth, the median standard deviation of a map;
- ``sign``: for sulcal depth and curvature, 1 where sulci are positive as in FreeSurfer, or else −1.
"""

from collections.abc import Mapping
from typing import Any

from geosurf.errors import InputError

Provenance = Mapping[str, Any]

SCALE_RATIO = 3.5
"""Sulcal depth is ten times larger since FreeSurfer 6. People, and smoothing, change it by less than this factor."""


def check_compatible(model: Provenance, cohort: Provenance) -> None:
    """Raise if the ``cohort``'s maps would mislead a ``model`` that was trained on maps of another provenance."""
    problems = []
    for name, trained in model.get("features", {}).items():
        given = cohort.get("features", {}).get(name, {})
        known = {key for key in trained if trained[key] is not None and given.get(key) is not None}
        if "spread" in known and not 1 / SCALE_RATIO < given["spread"] / trained["spread"] < SCALE_RATIO:
            problems.append(
                f"{name} is on another scale than the model was trained on: its standard deviation is "
                f"{given['spread']:g}, and was {trained['spread']:g}. FreeSurfer 6 made sulcal depth ten times larger. "
                "Use maps from the same FreeSurfer generation, or train a model on these."
            )
        if "sign" in known and given["sign"] != trained["sign"]:
            problems.append(
                f"{name} has the opposite sign to the maps that the model was trained on: sulci are positive in "
                "FreeSurfer and negative in HCP's files. Use maps from the same pipeline."
            )
        if "fwhm" in known and abs(given["fwhm"] - trained["fwhm"]) > 0.5:
            problems.append(
                f"{name} is smoothed by {given['fwhm']:g} mm, but the model was trained on {trained['fwhm']:g} mm. "
                f"Prepare the cohort with --fwhm {trained['fwhm']:g}."
            )
        neither_stated = trained.get("fwhm") is None and given.get("fwhm") is None
        if neither_stated and "added_fwhm" in known and given["added_fwhm"] != trained["added_fwhm"]:
            problems.append(
                f"{name} was prepared with --fwhm {given['added_fwhm']:g}, but the model's training maps with "
                f"--fwhm {trained['added_fwhm']:g}. Prepare the cohort in the same way."
            )
    if problems:
        raise InputError.listing(problems)

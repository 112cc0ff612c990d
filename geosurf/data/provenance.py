"""How a cohort's maps were made, as far as a model must know. It is plain JSON, and holds no id and no path.

``route`` is array, maps, stack, sphere, qcache or native, and ``parcellation`` (of the regional measures) dk or dkt.
``features`` gives for each feature, where known:

- ``source_order``: the icosphere order at which it was read, cleaned and smoothed;
- ``fwhm``: all its smoothing in millimetres, and ``added_fwhm``: the part of it that geosurf did;
- ``roughness``: the median difference between neighbours on fsaverage5, which stands in for an unknown ``fwhm``;
- ``spread``: for sulcal depth, the median standard deviation of a map;
- ``sign``: for sulcal depth and curvature, 1 where sulci are positive as in FreeSurfer, or else −1.
"""

from collections.abc import Mapping
from typing import Any

from geosurf.errors import InputError

Provenance = Mapping[str, Any]

SCALE_RATIO = 3.5
"""Sulcal depth is ten times larger since FreeSurfer 6. People, and smoothing, change it by less than this factor."""
ROUGHNESS_RATIO = 2.5


def check_compatible(model: Provenance, cohort: Provenance) -> None:
    """Raise if the ``cohort``'s maps would mislead a ``model`` that was trained on maps of another provenance."""
    problems = []
    for name, trained in model.get("features", {}).items():
        given = cohort.get("features", {}).get(name, {})
        known = {key for key in trained if trained[key] is not None and given.get(key) is not None}
        if "spread" in known and not _within(given, trained, "spread", SCALE_RATIO):
            problems.append(
                f"{name} is on another scale than the model was trained on: its standard deviation is "
                f"{given['spread']:g}, and was {trained['spread']:g}. FreeSurfer 6 made sulcal depth ten times larger. "
                "Use maps from the same FreeSurfer generation, or train a model on these."
            )
            continue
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
        stated = sum(made.get("fwhm") is not None for made in (trained, given))
        if stated == 1 and "roughness" in known and not _within(given, trained, "roughness", ROUGHNESS_RATIO):
            problems.append(
                f"{name} seems to be smoothed differently from the maps that the model was trained on: neighbouring "
                f"vertices differ by {given['roughness']:g}, and there by {trained['roughness']:g}. Use --fwhm."
            )
        if not stated and "added_fwhm" in known and given["added_fwhm"] != trained["added_fwhm"]:
            problems.append(
                f"{name} was prepared with --fwhm {given['added_fwhm']:g}, but the model's training maps with "
                f"--fwhm {trained['added_fwhm']:g}. Prepare the cohort in the same way."
            )
    if problems:
        raise InputError.listing(problems)


def _within(given: Provenance, trained: Provenance, key: str, factor: float) -> bool:
    return 1 / factor < given[key] / trained[key] < factor

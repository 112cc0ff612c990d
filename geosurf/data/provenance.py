"""How a cohort's maps were made, as far as a model must know. It is plain JSON, and holds no id and no path.

``route`` is array, maps, stack, sphere, qcache, native, template or meshes, and ``parcellation`` (of the regional
measures) dk or dkt. ``shapes`` holds the ``ShapeSettings`` of meshes.
One ``hemisphere`` of fsaverage is recorded with its ``order``. ``smoothing_check`` is False where the user
vouches that all scans were smoothed alike. ``features`` gives for each feature, where known:

- ``source_order``: the icosphere order at which it was read, cleaned and smoothed;
- ``fwhm``: all its smoothing in millimetres, and ``added_fwhm``: the part of it that geosurf did;
- ``smoother``: freesurfer or heat, for the added part or else the files'. Format 1 has none, and added only heat;
- ``roughness``: the median difference between neighbours on fsaverage5, which stands in for an unknown ``fwhm``;
- ``spread``: for sulcal depth, the median standard deviation of a map;
- ``sign``: for sulcal depth and curvature, 1 where sulci are positive as in FreeSurfer, or else −1.
"""

from collections.abc import Mapping
from typing import Any

from geosurf.anatomy.cortex import has_hemispheres
from geosurf.errors import InputError
from geosurf.mesh.mesh import Mesh

Provenance = Mapping[str, Any]

SCALE_RATIO = 3.5
"""Sulcal depth is ten times larger since FreeSurfer 6. People, and smoothing, change it by less than this factor."""
ROUGHNESS_RATIO = 2.5
_SAME_FWHM = 0.5


def check_compatible(model: Provenance, cohort: Provenance) -> None:
    """Raise if the ``cohort``'s maps would mislead a ``model`` that was trained on maps of another provenance."""
    if problems := mismatches(model, cohort):
        raise InputError.listing(problems)


def check_same_side(model: Mesh, cohort: Mesh) -> None:
    """For two surfaces with the same triangles, raise if the ``cohort``'s is another hemisphere or has less data."""
    sides = [" and ".join(each.pieces) for each in (model, cohort) if has_hemispheres(each)]
    if len(set(sides)) > 1:
        raise InputError(
            f"The model was trained on {sides[0]}, but the cohort has {sides[1]}. Prepare it with that --hemisphere."
        )
    if lacking := int((model.mask & ~cohort.mask).sum()):
        raise InputError(
            f"The cohort's mask leaves out {lacking:,} vertices that the model uses. Prepare it on the model's own "
            "surface, by giving the run's folder to --surface (surface=model.trained_.net.surface)."
        )


def heat_fwhm(made: Provenance) -> float:
    """Millimetres of one feature's smoothing that geosurf did by heat diffusion."""
    return (made.get("added_fwhm") or 0) if made.get("smoother", "heat") == "heat" else 0


def fwhm_before_heat(made: Provenance, fwhm: float) -> float:
    """The part of one feature's whole smoothing, ``fwhm``, that came before any heat diffusion."""
    return round(max(fwhm**2 - heat_fwhm(made) ** 2, 0) ** 0.5, 1) if heat_fwhm(made) else fwhm


def mismatches(model: Provenance, cohort: Provenance) -> list[str]:
    """What :func:`check_compatible` would raise."""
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
        if smoothing := _other_smoothing(trained, given, known):
            problems.append(f"{name} {smoothing}")
    return problems


def _other_smoothing(trained: Provenance, given: Provenance, known: set[str]) -> str | None:
    stated = sum(made.get("fwhm") is not None for made in (trained, given))
    if "fwhm" in known and abs(given["fwhm"] - trained["fwhm"]) > _SAME_FWHM:
        return (
            f"is smoothed by {given['fwhm']:g} mm, but the model was trained on {trained['fwhm']:g} mm. "
            f"Prepare the cohort with {_options(trained)}."
        )
    if stated == 1 and "roughness" in known and not _within(given, trained, "roughness", ROUGHNESS_RATIO):
        return (
            "seems to be smoothed differently from the maps that the model was trained on: neighbouring vertices "
            f"differ by {given['roughness']:g}, and there by {trained['roughness']:g}. Use --fwhm."
        )
    if not stated and "added_fwhm" in known and given["added_fwhm"] != trained["added_fwhm"]:
        return (
            f"was prepared with --fwhm {given['added_fwhm']:g}, but the model's training maps with "
            f"{_options(trained)}. Prepare the cohort in the same way."
        )
    if "added_fwhm" in known and abs(heat_fwhm(given) - heat_fwhm(trained)) > _SAME_FWHM:
        return (
            f"went through another smoother than the model's training maps: {_smoother(given)}, against "
            f"{_smoother(trained)}. A model can tell them apart, whatever the FWHM. "
            + (
                f"Prepare the cohort from less smoothed files with {_options(trained)}."
                if trained.get("smoother") or heat_fwhm(trained)
                else "Smooth the maps with the program that smoothed the training maps, and prepare without heat."
            )
        )
    return None


def _smoother(made: Provenance) -> str:
    if heat_fwhm(made):
        return f"{heat_fwhm(made):g} mm of heat diffusion"
    return "FreeSurfer's smoothing" if made.get("smoother") == "freesurfer" else "the files' own smoothing"


def _options(made: Provenance) -> str:
    """The options of ``geosurf prepare`` that smooth in this way."""
    fwhm = made["added_fwhm"] if made.get("fwhm") is None else made["fwhm"]
    if not heat_fwhm(made):
        return f"--fwhm {fwhm:g}{' --smoother freesurfer' * (made.get('smoother') == 'freesurfer')}"
    before = fwhm_before_heat(made, fwhm)
    return f"{f'--smoothed {before:g} ' if before else ''}--fwhm {fwhm:g} --smoother heat"


def _within(given: Provenance, trained: Provenance, key: str, factor: float) -> bool:
    return 1 / factor < given[key] / trained[key] < factor

"""One person's FreeSurfer folder, prepared as a cohort's scans were."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from geosurf.data.preparation.options import Options
from geosurf.data.preparation.pipeline import Made, prepare
from geosurf.data.provenance import Provenance, check_compatible, fwhm_before_heat, heat_fwhm
from geosurf.errors import InputError
from geosurf.storage import PathLike


def prepare_subject(
    cls: Callable[..., Made],
    folder: PathLike,
    like: Provenance,
    *,
    features: Sequence[str] | None,
    order: int | None,
    fwhm: float | None,
    values: Mapping[str, Any] | None,
) -> Made:
    """See :meth:`Cohort.from_subject`, whose class is ``cls``."""
    folder = Path(os.path.normpath(Path(folder).absolute()))
    person, parcellation = pd.DataFrame([{"id": folder.name, **(values or {})}]), like.get("parcellation")
    if like["route"] == "table":
        stats = folder.parent / "{id}" / "stats"
        return prepare(cls, person, Options(id="id", stats=stats, parcellation=parcellation, progress=False))
    if like["route"] == "template":
        raise InputError("The training maps were on their own template. Prepare this person's maps with --surface.")
    made = {name: like["features"].get(name, {}) for name in features or like["features"]}
    widths: dict[str, Any] = {name: made[name].get("fwhm") if fwhm is None else fwhm for name in made}
    by_heat = any(map(heat_fwhm, made.values()))
    if None in widths.values() or not made:
        raise InputError(
            f"Nothing says how much the training maps were smoothed, so {folder.name} can't be made to match them. "
            "State it in millimetres with --fwhm (fwhm=)."
        )
    options = Options(
        id="id",
        subjects_dir=folder.parent,
        folder="{id}",
        features=list(made),
        native=like["route"] == "native" and any((folder / "surf").glob("?h.sphere.reg")),
        fwhm=widths,
        smoothed={name: fwhm_before_heat(made[name], widths[name]) for name in made} if by_heat else None,
        smoother="heat" if by_heat else None,
        hemisphere=like.get("hemisphere"),
        order=like.get("order") if order is None else order,
        parcellation=parcellation if (folder / "stats").is_dir() else None,
        progress=False,
    )
    cohort = prepare(cls, person, options)
    check_compatible(like, cohort.provenance)
    return cohort

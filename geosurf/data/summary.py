"""A cohort in a few lines of text."""

import pandas as pd

from geosurf.data.contents import CohortContents
from geosurf.errors import some
from geosurf.io.columns import find_column

_ROUTES = {
    "array": "an array",
    "maps": "maps on fsaverage",
    "stack": "a stack of maps",
    "sphere": "maps resampled through a registration sphere",
    "template": "maps on their own template",
    "table": "regional tables, without maps",
    "meshes": "meshes, aligned to their mean shape",
    "qcache": "FreeSurfer's -qcache maps",
    "native": "native maps, resampled through each person's registered sphere",
}
_MAX_CLASSES = 8
_MAX_COLUMNS = 6
_MAX_LINES = 30
_MAX_COMPARED = 1000
"""Comparing more scans with each other is left to the first split, which has to do it anyway."""


def summarise(cohort: CohortContents) -> str:
    features = []
    for name in cohort.features:
        made = cohort.provenance["features"].get(name, {})
        total, added = made.get("fwhm"), made.get("added_fwhm")
        smoothing = f"FWHM {total:g} mm" if total else "unsmoothed" if total == 0 else added and f"{added:g} mm added"
        by = {"freesurfer": ", FreeSurfer's smoother", "heat": ", heat diffusion"}.get(made.get("smoother"), "")
        features.append(f"{name} ({smoothing}{by})" if smoothing else name)
    identity = cohort.identity(maps=len(cohort) <= _MAX_COMPARED)
    scans, people = len(cohort), len(set(identity.persons))
    counted = cohort.provenance["route"] == "table" or "vertices" in str(cohort.surface)
    lines = [
        f"Loaded {scans:,} {'simulated ' if cohort.simulated else ''}{'scan' if scans == 1 else 'scans'} of "
        f"{people:,} {'person' if people == 1 else 'people'} from {_ROUTES[cohort.provenance['route']]}.",
        f"Features: {', '.join(features)} on {cohort.surface}"
        + ("." if counted else f", {cohort.surface.n_vertices:,} vertices."),
    ]
    if len(cohort.regions.columns):
        lines.append(f"Regional measures: {len(cohort.regions.columns):,}.")
    for name, labels in cohort.labels.items():
        highest = labels.values.max(axis=1)
        lines.append(
            f"Label map {name}: {some(labels.names)}; {(highest >= 0).sum():,} scans are labelled"
            + (f", {empty:,} as {labels.names[0]} alone." if (empty := (highest == 0).sum()) else ".")
        )
    if cohort.follow_up is not None:
        lines.append(f"Follow-up: {len(cohort.follow_up):,} visits.")
    for name in class_columns(cohort)[:_MAX_COLUMNS]:
        counts = cohort.table[name].value_counts(dropna=False)
        lines.append(
            f"{name}: " + ", ".join(f"{'missing' if pd.isna(key) else key} {n:,}" for key, n in counts.items())
        )
    for key, title in (("skipped", "Not loaded"), ("outliers", "Outliers, loaded but worth a look")):
        if items := cohort.notes.get(key):
            lines += [f"{title}:", *(f"  - {item}" for item in items[:_MAX_LINES])]
            if len(items) > _MAX_LINES:
                lines.append(f"  … and {len(items) - _MAX_LINES:,} more, which cohort.json lists.")
    if scans > _MAX_COMPARED:
        lines.append("Training will also look for scans of one brain under several ids, and keep them together.")
    return "\n".join([*lines, *cohort.notes.get("remarks", []), *identity.reasons])


def class_columns(cohort: CohortContents) -> list[str]:
    """The columns with a few distinct values, the diagnosis first."""
    table, diagnosis = cohort.table, find_column(cohort.table, "diagnosis")
    limit = min(_MAX_CLASSES, max(2, len(table) // 2))
    names = [
        name for name in table if name not in cohort.keys and (1 < table[name].nunique() <= limit or name == diagnosis)
    ]
    return sorted(names, key=lambda name: (name != diagnosis, pd.api.types.is_numeric_dtype(table[name])))

"""A simulated study as files: two tables, a FreeSurfer subjects directory, and the truth."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from geosurf.anatomy.cortex import HEMISPHERES, Cortex
from geosurf.anatomy.segmentation import segment_names
from geosurf.data.cohort import Cohort
from geosurf.io import write_map, write_table
from geosurf.progress import track
from geosurf.simulation.volumes import MIDLINE, PAIRED
from geosurf.storage import write_manifest

FORMAT_VERSION = 1
_FSAVERAGE = {5: "fwhm0.fsaverage5", 6: "fwhm0.fsaverage6", 7: "fwhm0.fsaverage"}
_NOTE = "# Simulated by geosurf. This is no real person."


def write_study(cohort: Cohort, follow_up: pd.DataFrame, folder: Path, progress: bool) -> None:
    write_table(cohort.table, folder / "participants.csv")
    write_table(follow_up.assign(simulated=True), folder / "visits.csv")
    names = cohort.keys.agg("_".join, axis=1)
    for row, measures in enumerate(track(cohort.regions.to_dict("records"), "Writing scans", show=progress)):
        surf, stats = (folder / "subjects" / names[row] / part for part in ("surf", "stats"))
        surf.mkdir(parents=True)
        stats.mkdir()
        for hemisphere, maps in zip(HEMISPHERES, np.split(cohort.read([row])[0], 2), strict=True):
            for feature, values in zip(cohort.features, maps.T, strict=True):
                write_map(values, surf / f"{hemisphere}.{feature}.{_space(cohort)}.mgh")
            (stats / f"{hemisphere}.aparc.stats").write_text(_aparc(measures, hemisphere), encoding="ascii")
        (stats / "aseg.stats").write_text(_aseg(measures, cohort.table.etiv[row]), encoding="ascii")


def write_truth(
    people: pd.DataFrame, patterns: Mapping[str, NDArray[Any]], planted: Mapping[str, Any], folder: Path
) -> None:
    folder.mkdir()
    write_table(people, folder / "people.csv")
    for disease, pattern in patterns.items():
        for hemisphere, values in zip(HEMISPHERES, np.split(pattern, 2), strict=True):
            write_map(values, folder / f"{hemisphere}.{disease}.pattern.mgh")
    write_manifest(folder, "truth", FORMAT_VERSION, {"simulated": True, **planted})


def prepare_arguments(cohort: Cohort, folder: Path) -> list[str]:
    arguments = [str(folder / "participants.csv"), "--visits", str(folder / "visits.csv")]
    arguments += ["--visit", cohort.visit_column] if cohort.visit_column else []
    if _order(cohort) in _FSAVERAGE:
        arguments += ["--subjects-dir", str(folder / "subjects"), "--order", str(_order(cohort))]
        return arguments + [word for feature in cohort.features for word in ("--feature", feature)]
    # FreeSurfer's own fsaverage3 and 4 have another vertex order, so coarse maps don't take their names.
    scan = "subjects/{id}_{visit}" if cohort.visit_column else "subjects/{id}"
    for feature in cohort.features:
        arguments += ["--map", f"{feature}={scan}/surf/{{hemi}}.{feature}.{_space(cohort)}.mgh"]
    return [*arguments, "--stats", f"{scan}/stats", "--vertex-order", "nested"]


def _order(cohort: Cohort) -> int:
    assert isinstance(cohort.surface, Cortex)
    return cohort.surface.order


def _space(cohort: Cohort) -> str:
    return _FSAVERAGE.get(_order(cohort), f"ico{_order(cohort)}")


def _aseg(measures: dict[str, float], etiv: float) -> str:
    lines = ["# Title Segmentation Statistics", _NOTE]
    numbers = {name: number for number, name in segment_names().items()}
    rows = [(numbers[name], measures[f"volume:{name}"], part.label) for name, part in MIDLINE.items()]
    for name, part in PAIRED.items():
        for hemisphere, side in zip(HEMISPHERES, ("Left", "Right"), strict=True):
            volume = measures[f"volume:{hemisphere}_{name}"]
            if name == "cerebral_white_matter":
                key = f"{hemisphere}CerebralWhiteMatter"
                lines.append(
                    f"# Measure {key}, {key}Vol, {side} hemisphere cerebral white matter volume, {volume}, mm^3"
                )
            else:
                rows.append((numbers[f"{hemisphere}_{name}"], volume, f"{side}-{part.label}"))
    lines.append(f"# Measure EstimatedTotalIntraCranialVol, eTIV, Estimated Total Intracranial Volume, {etiv}, mm^3")
    lines += [f"# NRows {len(rows)}", "# NTableCols 5", "# ColHeaders  Index SegId NVoxels Volume_mm3 StructName"]
    for index, (number, volume, label) in enumerate(sorted(rows), 1):
        lines.append(f"{index:3d} {number:3d} {volume:9.0f} {volume:10.1f}  {label}")
    return "\n".join(lines) + "\n"


def _aparc(measures: dict[str, float], hemisphere: str) -> str:
    lines = ["# Table of FreeSurfer cortical parcellation anatomical statistics", _NOTE, f"# hemi {hemisphere}"]
    lines += ["# NTableCols 4", "# ColHeaders StructName SurfArea GrayVol ThickAvg"]
    for column, area in measures.items():
        if column.startswith(prefix := f"area:{hemisphere}_"):
            region = column.removeprefix(prefix)
            volume, thickness = (measures[f"{kind}:{hemisphere}_{region}"] for kind in ("volume", "thickness"))
            lines.append(f"{region:40s} {area:6.0f} {volume:6.0f} {thickness:6.3f}")
    return "\n".join(lines) + "\n"

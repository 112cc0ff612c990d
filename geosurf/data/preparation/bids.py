"""BIDS derivatives, as fMRIPrep and sMRIPrep name them."""

import os
import re
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import chain
from pathlib import Path

import pandas as pd

from geosurf.data.preparation.files import sphere_pattern
from geosurf.data.preparation.options import Options
from geosurf.data.preparation.plan import STANDARD_FEATURES, Plan, ScanFiles, Source, stated_fwhm, usual_features
from geosurf.errors import InputError
from geosurf.io.files import is_dir, is_file, names_in
from geosurf.io.ids import match_key
from geosurf.io.tables import read_table
from geosurf.tables.people import People

_NAME = re.compile(r"sub-[^_]+((?:_[a-zA-Z]+-[^_]+)*)_([^_.]+)\.((?:shape|func|surf)\.gii(?:\.gz)?|dscalar\.nii)")
_SPHERE = "sphere"

Variant = tuple[str, str, str]
"""A file's space, density and description, which must be the same for everyone."""
Listing = dict[tuple[str, Variant], dict[str, list[Path]]]
"""One scan's files by suffix and variant, and then by hemisphere: L, R, or both."""


def plan_bids(people: People, options: Options, home: Path) -> Plan:
    """One space for everyone: whichever serves most scans, and of equals fsaverage, then native, then another."""
    assert options.bids
    root, rows = Path(options.bids), range(len(people.table))
    subjects = _subjects(root)
    visits = people.table[people.visit] if people.visit else [""] * len(rows)
    folders = [
        _anat(root / subjects.get(key, f"sub-{key}"), visit)
        for key, visit in zip(people.person_keys, visits, strict=True)
    ]
    listings = [_listing(folder) for folder in folders]
    features = list(options.features or usual_features([{suffix for suffix, _ in files} for files in listings]))
    given, sides = sphere_pattern(options, people, home), ["LR"[side] for side in options.sides]

    def serves(files: Listing, variant: Variant) -> bool:
        needs_own = variant[0] == "fsnative" and not given
        return all((feature, variant) in files for feature in features) and bool(not needs_own or _own_spheres(files))

    def is_usable(space: str) -> bool:
        if options.native:
            return space == "fsnative"
        return (space.startswith("fsaverage") or space == "fsnative") != bool(given or options.surface)

    counts = Counter(
        variant for files in listings for suffix, variant in files if suffix == features[0] and serves(files, variant)
    )
    usable = [variant for variant in counts if is_usable(variant[0])]
    if not usable:
        spaces = ", ".join(sorted({variant[0] for variant in counts}))
        raise InputError(
            f"{root} has {', '.join(features)} in {spaces}. A space like fsLR, and only such a space, needs its mesh "
            "(--surface) or its sphere registered to fsaverage (--sphere)."
            if counts
            else f"{root} has no maps for anyone in {people.name}. In {folders[0]}, names like "
            f"sub-01_hemi-L_{features[0]}.shape.gii were expected, with sub-01_hemi-L_space-fsaverage_desc-reg_sphere"
            ".surf.gii unless they are in space-fsaverage. For FreeSurfer's own folders, use --subjects-dir."
        )
    chosen = max(sorted(usable), key=lambda variant: (counts[variant], variant[0] != "fsnative", not variant[2]))
    is_native = chosen[0] == "fsnative"

    scans: list[ScanFiles | str] = []
    for row, (folder, files) in enumerate(zip(folders, listings, strict=True)):
        try:
            pairs = [
                _pair(files.get((feature, chosen), {}), sides, f"{feature} in {chosen[0]}", folder)
                for feature in features
            ]
            spheres = given.pair(row, options.sides) if given else None
            if is_native and not given:
                left, right = _pair(_own_spheres(files), sides, "sphere registered to fsaverage", folder)
                spheres = left.path, right.path
            scans.append(ScanFiles(pairs, spheres))
        except InputError as error:
            scans.append(str(error))
    beside = freesurfer_beside(root)
    stats = [beside and _freesurfer_stats(beside, root, folder) for folder in folders]
    smoothed = stated_fwhm(chosen[2]) if chosen[2] else 0.0
    route = "template" if options.surface else "native" if is_native else "sphere" if given else "maps"
    return Plan(route, dict.fromkeys(features, smoothed), scans, stats)


def with_maps_folder(options: Options) -> Options:
    """``options`` with ``bids`` replaced by the folder that really holds the maps.

    That may be the pipeline's own folder inside it. Before version 23, fMRIPrep and sMRIPrep left maps such as
    thickness only in FreeSurfer's subjects directory.
    """
    if not options.bids:
        return options
    root = Path(options.bids)
    inside = (root / name for name in ("fmriprep", "smriprep") if is_dir(root / name))
    root = root if _subjects(root) else next(inside, root)
    anats = chain(root.glob("sub-*/anat"), root.glob("sub-*/ses-*/anat"))
    has_maps = any(
        suffix in STANDARD_FEATURES or suffix in (options.features or ())
        for anat in anats
        for suffix, _ in _listing(anat)
    )
    if has_maps or options.sphere or options.surface or options.mask or not (beside := freesurfer_beside(root)):
        return replace(options, bids=root)
    return replace(options, bids=None, subjects_dir=beside)


def freesurfer_beside(root: Path) -> Path | None:
    """The subjects directory that goes with a folder of derivatives: in its sourcedata, or beside it."""
    parent = Path(os.path.normpath(root.absolute())).parent
    for folder in (root / "sourcedata", root, parent, parent / "sourcedata"):
        named = [name for name in names_in(folder) if name.lower().startswith("freesurfer") and is_dir(folder / name)]
        if "freesurfer" in named or len(named) == 1:  # of several versions, nothing says which was used
            return folder / ("freesurfer" if "freesurfer" in named else named[0])
    return None


def bids_sessions(people: People, root: Path) -> dict[str, list[str]]:
    """By person key, the sessions that have surface maps of their own."""
    subjects = _subjects(root)
    folders = {key: root / subjects[key] for key in people.person_keys if key in subjects}
    sessions = {
        key: [name for name in sorted(names_in(folder)) if name.startswith("ses-") and _listing(folder / name / "anat")]
        for key, folder in folders.items()
    }
    return sessions if any(sessions.values()) else {}


def session_tables(people: People, *roots: Path) -> People | None:
    """Everyone's sub-…_sessions.tsv as one table of visits."""
    ours = set(people.person_keys)
    tables: dict[str, pd.DataFrame] = {}
    for root in roots:
        for name in names_in(root):
            if match_key(name) in ours and is_file(path := root / name / f"{name}_sessions.tsv"):
                tables.setdefault(name, read_table(path, "session_id").assign(participant_id=name))
    if not tables:
        return None
    return People(
        pd.concat(tables.values(), ignore_index=True), "the sessions.tsv files", "participant_id", "session_id"
    )


def _subjects(root: Path) -> dict[str, str]:
    if not is_dir(root):
        raise InputError(f"The BIDS folder {root} does not exist.")
    return {match_key(name): name for name in names_in(root) if name.startswith("sub-")}


def _anat(subject: Path, visit: str) -> Path:
    """The session's folder. fMRIPrep writes one for the person in its place when it merges the sessions' images."""
    sessions = {match_key(name): name for name in names_in(subject) if name.startswith("ses-")}
    own = subject / sessions.get(match_key(visit), f"ses-{visit.removeprefix('ses-')}") / "anat"
    return own if visit and (_listing(own) or not _listing(subject / "anat")) else subject / "anat"


def _listing(folder: Path) -> Listing:
    files: Listing = defaultdict(lambda: defaultdict(list))
    for name in sorted(names_in(folder)):
        if parts := _NAME.fullmatch(name):
            entities = dict(entity.split("-", 1) for entity in parts[1].split("_")[1:])
            variant = entities.get("space", "fsnative"), entities.get("den", ""), entities.get("desc", "")
            files[parts[2], variant][entities.get("hemi", "both")].append(folder / name)
    return files


def _own_spheres(files: Listing) -> dict[str, list[Path]]:
    """Older versions name no space on the sphere that is registered to fsaverage."""
    return files.get((_SPHERE, ("fsaverage", "", "reg"))) or files.get((_SPHERE, ("fsnative", "", "reg")), {})


def _pair(files: dict[str, list[Path]], sides: list[str], what: str, folder: Path) -> tuple[Source, Source]:
    both = sides[0] not in files and "both" in files
    found = [files.get("both" if both else side, []) for side in sides]
    for side, paths in zip(sides, found, strict=True):
        if not paths:
            raise InputError(f"{folder} has no {what} for hemi-{side}.")
        if len(paths) > 1:
            raise InputError(f"{folder} has both {paths[0].name} and {paths[1].name}. Choose between them with --map.")
    return Source(found[0][0], both=both), Source(found[1][0], both=both)


def _freesurfer_stats(subjects: Path, root: Path, anat: Path) -> Path | None:
    parts = anat.relative_to(root).parts[:-1]
    names = ["_".join(parts)] + ([parts[0]] if len(list(root.glob(f"{parts[0]}/ses-*/anat"))) == 1 else [])
    return next((folder for name in names if is_dir(folder := subjects / name / "stats")), None)

"""A subjects directory as recon-all or FastSurfer leaves it."""

import re
from collections import defaultdict
from pathlib import Path

from geosurf.anatomy.cortex import HEMISPHERES
from geosurf.data.preparation.options import Options
from geosurf.data.preparation.patterns import Pattern
from geosurf.data.preparation.plan import Plan, ScanFiles, Source, usual_features
from geosurf.errors import InputError
from geosurf.io.files import is_dir, is_file, names_in
from geosurf.io.ids import match_key
from geosurf.tables.people import People

_QCACHE = re.compile(r"lh\.(.+?)(?:\.fwhm(\d+))?\.(fsaverage[56]?)\.mg[hz]")


def plan_freesurfer(people: People, options: Options) -> Plan:
    """One route for everyone: the -qcache maps of one smoothing level if they serve as many scans as native ones do."""
    assert options.subjects_dir
    folders = subject_folders(people, options)
    # Few folders differ in their files' names, so each distinct listing is kept once.
    distinct: dict[frozenset[str], frozenset[str]] = {}
    listings = [distinct.setdefault(names := _paired(folder / "surf"), names) for folder in folders]
    if not any(listings):
        raise InputError(
            f"{options.subjects_dir} has no folder with both hemispheres in surf/ for anyone in {people.name}; "
            f"{folders[0] / 'surf'} was tried. If the folders have other names, give them with --folder '{{id}}_T1'."
        )
    measures = {names: {(_QCACHE.fullmatch(name) or [name, name[3:]])[1] for name in names} for names in distinct}
    features = list(options.features or usual_features([measures[names] for names in listings]))
    native = [f"lh.{feature}" for feature in features]
    levels = {feature: _best_level(feature, listings, options.fwhm_of(feature)) for feature in features}
    cached = [name for name, _ in levels.values()]

    served = [sum(names.issuperset(needed) for names in listings) for needed in (cached, [*native, "lh.sphere.reg"])]
    too_smooth = any(
        fwhm > wanted for name, (_, fwhm) in levels.items() if (wanted := options.fwhm_of(name)) is not None
    )
    is_native = options.native or not all(cached) or served[1] > (0 if too_smooth else served[0])
    scans: list[ScanFiles | str] = []
    for folder in folders:
        left, right = (folder / "surf" / side for side in HEMISPHERES)
        endings = [name[2:] for name in (native if is_native else cached)]
        sources = [(Source(Path(f"{left}{ending}")), Source(Path(f"{right}{ending}"))) for ending in endings]
        spheres = (Path(f"{left}.sphere.reg"), Path(f"{right}.sphere.reg")) if is_native else None
        labels = folder / "label" / "lh.cortex.label", folder / "label" / "rh.cortex.label"
        cortex = labels if is_native and all(map(is_file, labels)) else None
        scans.append(ScanFiles(sources, spheres, cortex) if is_dir(folder) else f"there is no folder {folder}.")
    notes = []
    if is_native and 0 < served[0] < served[1]:
        notes.append(f"Only {served[0]:,} scans have -qcache maps, so native maps were resampled for all.")
    smoothed = {feature: 0.0 if is_native else fwhm for feature, (_, fwhm) in levels.items()}
    return Plan("native" if is_native else "qcache", smoothed, scans, [folder / "stats" for folder in folders], notes)


def subject_folders(people: People, options: Options) -> list[Path]:
    """Each scan's folder, under the one naming that finds most of them."""
    assert options.subjects_dir
    root = Path(options.subjects_dir)
    if options.folder:
        pattern = Pattern(root / options.folder, people, None)
        return [pattern.path(row, 0) for row in range(len(people.table))]
    present = _folders(root)
    keys = max(people.spellings(), key=lambda keys: len(present.keys() & set(keys)))
    expected = people.table[people.id] if keys == people.person_keys else keys
    return [root / present.get(key, name) for key, name in zip(keys, expected, strict=True)]


def folder_sessions(people: People, root: Path) -> dict[str, list[str]]:
    """By person key, the sessions of folders named like sub-01_ses-02, unless the table names the folders itself."""
    present, sessions = _folders(root), defaultdict(list)
    for name in present.values():
        if named := re.fullmatch(r"(.+)_(ses-[^_.]+)", name):
            sessions[match_key(named[1])].append(named[2])
    ours = set(people.person_keys)
    # A folder with the person's bare id beside the sessions is the longitudinal stream's template, not a scan.
    return sessions if len(ours & sessions.keys()) >= max(1, len(ours & present.keys())) else {}


def _folders(root: Path) -> dict[str, str]:
    if not is_dir(root):
        raise InputError(f"The subjects directory {root} does not exist.")
    present: dict[str, str] = {}
    for name in sorted(names_in(root)):
        if present.setdefault(match_key(name), name) != name:
            raise InputError(f"{root} has both {present[match_key(name)]} and {name}. Name the folders with --folder.")
    return present


def _paired(surf: Path) -> frozenset[str]:
    """The left hemisphere's files that the right has too."""
    names = set(names_in(surf))
    return frozenset(name for name in names if name.startswith("lh.") and f"rh{name[2:]}" in names)


def _best_level(feature: str, listings: list[frozenset[str]], wanted: float | None) -> tuple[str, float]:
    """The -qcache file name that most scans have, and its FWHM: the least smoothed, or the nearest below ``wanted``."""
    ranks = {}
    for name in frozenset().union(*set(listings)):
        if (parts := _QCACHE.fullmatch(name)) and parts[1] == feature:
            fwhm = float(parts[2] or 0)
            usable = wanted is None or fwhm <= wanted
            count = sum(name in names for names in listings)
            fineness = int(parts[3].removeprefix("fsaverage") or 7)
            ranks[name, fwhm] = usable, count, -abs(fwhm - (wanted or 0)), fineness, name
    return max(ranks, key=ranks.__getitem__, default=("", 0.0))

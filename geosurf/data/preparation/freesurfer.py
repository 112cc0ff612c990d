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

_LONG = ".long."
_QCACHE = re.compile(r"lh\.(.+?)(?:\.fwhm(\d+))?\.(fsaverage[56]?)\.mg[hz]")


def plan_freesurfer(people: People, options: Options) -> Plan:
    """One route for everyone: the -qcache maps of one smoothing level if they serve as many scans as native ones do."""
    assert options.subjects_dir
    folders, sides = subject_folders(people, options), [HEMISPHERES[side] for side in options.sides]
    # Few folders differ in their files' names, so each distinct listing is kept once.
    distinct: dict[frozenset[str], frozenset[str]] = {}
    listings = [distinct.setdefault(names := _maps_in(folder / "surf", sides), names) for folder in folders]
    if not any(listings):
        raise InputError(
            f"{options.subjects_dir} has no folder with {options.hemisphere or 'both hemispheres'} in surf/ for anyone "
            f"in {people.name}; {folders[0] / 'surf'} was tried. If the folders have other names, give them with "
            "--folder '{id}_T1'. For one hemisphere alone, use --hemisphere."
        )
    measures = {names: {(_QCACHE.fullmatch(name) or [name, name[3:]])[1] for name in names} for names in distinct}
    features = list(options.features or usual_features([measures[names] for names in listings]))
    native = [f"lh.{feature}" for feature in features]
    wanted = {feature: _wanted_level(feature, options) for feature in features}
    levels = {feature: _best_level(feature, listings, wanted[feature]) for feature in features}
    cached = [name for name, _ in levels.values()]

    served = [sum(names.issuperset(needed) for names in listings) for needed in (cached, [*native, "lh.sphere.reg"])]
    too_smooth = any(fwhm > most for name, (_, fwhm) in levels.items() if (most := wanted[name]) is not None)
    is_native = options.native or not all(cached) or served[1] > (0 if too_smooth else served[0])
    scans: list[ScanFiles | str] = []
    for folder in folders:
        left, right = (folder / "surf" / side for side in sides)
        endings = [name[2:] for name in (native if is_native else cached)]
        sources = [(Source(Path(f"{left}{ending}")), Source(Path(f"{right}{ending}"))) for ending in endings]
        spheres = (Path(f"{left}.sphere.reg"), Path(f"{right}.sphere.reg")) if is_native else None
        labels = folder / "label" / f"{sides[0]}.cortex.label", folder / "label" / f"{sides[1]}.cortex.label"
        cortex = labels if is_native and all(map(is_file, labels)) else None
        scans.append(ScanFiles(sources, spheres, cortex) if is_dir(folder) else f"there is no folder {folder}.")
    notes = []
    if not options.folder and any(_LONG in folder.name for folder in folders):
        notes.append("Maps come from the .long. folders of FreeSurfer's longitudinal stream.")
        for row, folder in enumerate(folders):
            if _LONG not in folder.name and is_dir(folder):
                scans[row] = (
                    f"has no folder {folder.name}.long.BASE, as others have, and FreeSurfer's two streams measure "
                    "differently. Run recon-all -long on it, or name everyone's cross-sectional folder with --folder."
                )
    if is_native and 0 < served[0] < served[1]:
        notes.append(f"Only {served[0]:,} scans have -qcache maps, so native maps were resampled for all.")
    smoothed = {feature: 0.0 if is_native else fwhm for feature, (_, fwhm) in levels.items()}
    return Plan("native" if is_native else "qcache", smoothed, scans, [folder / "stats" for folder in folders], notes)


def subject_folders(people: People, options: Options) -> list[Path]:
    """Each scan's folder, under the one naming that finds most of them, and longitudinal where there is one."""
    assert options.subjects_dir
    root = Path(options.subjects_dir)
    if options.folder:
        pattern = Pattern(root / options.folder, people, None)
        return [pattern.path(row, options.sides[0]) for row in range(len(people.table))]
    present = _folders(root)
    keys = max(people.spellings(), key=lambda keys: len(present.keys() & set(keys)))
    expected = people.table[people.id] if keys == people.person_keys else keys
    return [root / present.get(key, name) for key, name in zip(keys, expected, strict=True)]


def folder_sessions(people: People, root: Path) -> dict[str, list[str]]:
    """By person key, the sessions that have folders, unless the table names the folders itself.

    Those are named like sub-01_ses-02, or like TIMEPOINT.long.BASE.
    """
    present, sessions = _folders(root), defaultdict(list)
    ours = set(people.person_keys)
    for name in dict.fromkeys(present.values()):
        timepoint, _, base = name.partition(_LONG)
        if named := re.fullmatch(r"(.+)_(ses-[^_.]+)", timepoint):
            sessions[match_key(named[1])].append(named[2])
        elif base and match_key(timepoint) not in ours:
            sessions[match_key(base)].append(_visit(timepoint, base))
    # Where others have been through the longitudinal stream, someone who has not is reported as such.
    singles = ours - sessions.keys() if any(_LONG in name for name in present.values()) else set()
    # A folder with the person's bare id beside the sessions is the longitudinal stream's template, not a scan.
    return sessions if len(ours & sessions.keys()) >= max(1, len((ours & present.keys()) - singles)) else {}


def _folders(root: Path) -> dict[str, str]:
    """The folder for each key by which a table may name a scan."""
    if not is_dir(root):
        raise InputError(f"The subjects directory {root} does not exist.")
    present: dict[str, str] = {}
    longitudinal: dict[str, str] = {}
    for name in sorted(names_in(root)):
        timepoint, _, base = name.partition(_LONG)
        keys = [(present, name)]
        keys += [(longitudinal, timepoint), (longitudinal, f"{base}_{_visit(timepoint, base)}")] if base else []
        for known, key in keys:
            if (first := known.setdefault(match_key(key), name)) != name:
                raise InputError(f"{root} has both {first} and {name}. Name the folders with --folder.")
    return present | longitudinal


def _visit(timepoint: str, base: str) -> str:
    return re.sub(rf"^{re.escape(base)}[_-](?=.)", "", timepoint)


def _maps_in(surf: Path, sides: list[str]) -> frozenset[str]:
    """The files that both ``sides`` have, each under its left hemisphere's name."""
    names = set(names_in(surf))
    return frozenset(f"lh{name[2:]}" for name in names if all(side + name[2:] in names for side in sides))


def _wanted_level(feature: str, options: Options) -> float | None:
    """How far FreeSurfer may have smoothed the files. Heat diffusion starts from its own level."""
    fwhm, start = options.fwhm_of(feature), options.smoothed_of(feature)
    if start is not None:
        return start
    return 0 if options.smoother == "heat" and fwhm is not None else fwhm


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

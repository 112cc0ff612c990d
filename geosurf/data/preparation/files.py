"""Maps at paths that the user describes: a file for each scan, or one stack for the whole group."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from os import PathLike as OsPath
from pathlib import Path

from geosurf.data.preparation.options import Options
from geosurf.data.preparation.patterns import Pattern
from geosurf.data.preparation.plan import Plan, ScanFiles, Source, stated_fwhm
from geosurf.errors import InputError
from geosurf.io.files import decoded, reading
from geosurf.io.ids import match_key
from geosurf.io.maps import open_maps
from geosurf.storage import PathLike
from geosurf.tables.people import People, read_people

Finder = Callable[[int], tuple[Source, Source]]


def split_pick(text: PathLike) -> tuple[str, int | str | None]:
    """``file#2`` and ``file#name`` choose one of a file's maps."""
    if chosen := re.fullmatch(r"(.+\.(?:nii|gii|gz|mgh|mgz))#(.+)", str(text), re.IGNORECASE):
        return chosen[1], int(chosen[2]) - 1 if chosen[2].isdecimal() else chosen[2]
    return str(text), None


def plan_files(people: People, options: Options, home: Path) -> Plan:
    assert options.maps
    spheres = sphere_pattern(options, people, home)
    finders, route = {}, "maps" if spheres is None else "native" if spheres.varies else "sphere"
    for feature, text in options.maps.items():
        path, pick = split_pick(text)
        pattern = Pattern(path, people, home)
        if pattern.varies or (len(people.table) == 1 and options.stack_order is None):
            finders[feature] = _one_each(pattern, pick, options.sides)
        else:
            finders[feature], route = _stacked(pattern, people, options), "stack"
    scans: list[ScanFiles | str] = []
    for row in range(len(people.table)):
        try:
            sides = spheres.pair(row, options.sides) if spheres else None
            scans.append(ScanFiles([find(row) for find in finders.values()], sides))
        except InputError as error:
            scans.append(str(error))
    found = [scan for scan in scans if isinstance(scan, ScanFiles)]
    smoothed = {
        feature: _smoothing(
            feature, [source.path for scan in found for source in scan.sources[index]], options.smoothed_of(feature)
        )
        for index, feature in enumerate(finders)
    }
    return Plan("template" if options.surface else route, smoothed, scans)


def sphere_pattern(options: Options, people: People, home: Path) -> Pattern | None:
    if options.sphere is None:
        return None
    pattern = Pattern(options.sphere, people, home)
    if not (pattern.has_sides or options.hemisphere):
        raise InputError(f"Each hemisphere has its own sphere: put {{hemi}} or {{H}} into {options.sphere}.")
    return pattern


def _one_each(pattern: Pattern, pick: int | str | None, sides: tuple[int, int]) -> Finder:
    def find(row: int) -> tuple[Source, Source]:
        left, right = (Source(path, pick, not pattern.has_sides) for path in pattern.pair(row, sides))
        return left, right

    return find


def _stacked(pattern: Pattern, people: People, options: Options) -> Finder:
    paths, order = pattern.pair(0, options.sides), options.stack_order
    listed = None if order is None else _listed(order, people)
    frames = [_frames(path, listed, people) for path in paths]

    def find(row: int) -> tuple[Source, Source]:
        if any(places[row] is None for places in frames):
            raise InputError(f"is not among the people in the stack {paths[0]}.")
        left, right = (Source(paths[side], frames[side][row], not pattern.has_sides, True) for side in (0, 1))
        return left, right

    return find


def _frames(path: Path, listed: list[str] | None, people: People) -> list[int | None]:
    """Each row's map in a stack."""
    stack = open_maps(path)
    named = [match_key(name) for name in stack.names]
    is_named = any(not set(named).isdisjoint(keys) for keys in people.spellings())
    if listed is None and not is_named:
        raise InputError(
            f"{path} has {len(stack.values):,} maps, and nothing says whose they are. For a file per scan, put {{id}} "
            "into the path. For a stack, list its ids in order with --stack-order FILE (stack_order=)."
        )
    if listed is not None and is_named and named != listed:
        raise InputError(f"{path} names its maps after other people, or in another order, than --stack-order does.")
    owners = named if listed is None else listed
    if len(owners) != len(stack.values):
        raise InputError(f"{path} has {len(stack.values):,} maps, but --stack-order lists {len(owners):,} scans.")
    if repeated := [key for key, count in Counter(owners).items() if count > 1]:
        raise InputError(f"The stack {path} lists {repeated[0]} twice.")
    places = {key: place for place, key in enumerate(owners)}
    keys = max(people.spellings(), key=lambda keys: sum(key in places for key in keys))
    return [places.get(key) for key in keys]


def _listed(order: PathLike | Sequence[str], people: People) -> list[str]:
    """The ids of a stack: from a list, a table, an FSGD file, or a file with one on each line."""
    if not isinstance(order, str | OsPath):
        return [match_key(str(name)) for name in order]
    path = Path(order)
    if path.suffix.lower() in (".csv", ".tsv", ".xlsx"):
        return read_people(path, [people.id, "id"], [people.visit] if people.visit else [], "").keys
    with reading(path, "list of ids", 2**24):
        text = decoded(path.read_bytes())
    names = re.findall(r"^\s*Input\s+(\S+)", text, re.MULTILINE | re.IGNORECASE) or text.splitlines()
    return [match_key(name.strip()) for name in names if name.strip()]


def _smoothing(feature: str, paths: Sequence[Path], stated: float | None) -> float | None:
    levels = {stated_fwhm(path.name): path for path in paths if "*" not in path.name}
    if len(levels) > 1:
        first, second = list(levels.values())[:2]
        raise InputError(f"The {feature} files mix smoothing levels, as {first} and {second} do. Choose one level.")
    named = next(iter(levels), None)
    if None not in (named, stated) and named != stated:
        raise InputError(f"--smoothed is {stated:g} mm, but the {feature} files' names say {named:g} mm.")
    return stated if named is None else named

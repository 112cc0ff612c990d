"""Paths with placeholders, such as maps/{id}_{hemi}.mgh."""

import glob
import re
from pathlib import Path

from geosurf.errors import InputError
from geosurf.io.columns import find_column
from geosurf.io.files import exists
from geosurf.storage import PathLike
from geosurf.tables.people import People, as_text

SIDES = {"hemi": ("lh", "rh"), "H": ("L", "R"), "side": ("left", "right")}
_PLACEHOLDER = re.compile(r"\{([^{}]+)\}")


class Pattern:
    """A path in which {id}, {visit} and {any column} stand for a row's values, {hemi}, {H} and {side} for lh, L and
    left or their opposites, and * for anything. A relative one starts from the working folder or from ``home``."""

    def __init__(self, text: PathLike, people: People, home: Path | None) -> None:
        self.text = str(Path(text).expanduser())
        self._parts = _PLACEHOLDER.split(self.text)
        names = self._parts[1::2]
        self.has_sides = any(name in SIDES for name in names)
        self._values = {name: _column(name, people, self.text) for name in names if name not in SIDES}
        self.varies = bool(self._values)
        self._base = Path()
        if home is not None and home.resolve() != Path.cwd() and not Path(self.text).is_absolute():
            rows = range(0, len(people.table) if self.varies else 1, max(1, len(people.table) // 25))
            places = [(row, side) for row in rows for side in (0, 1)]
            here = {path.resolve() for row, side in places for path in self.matches(row, side)}
            self._base = home
            there = {path.resolve() for row, side in places for path in self.matches(row, side)}
            if here and there and here != there:
                raise InputError(f"{self.text} fits files in the working folder and in {home}. Give the full path.")
            self._base = Path() if here else home

    def filled(self, row: int, side: int, *, escape: bool = False) -> str:
        """The text for one row and hemisphere."""
        parts = self._parts.copy()
        parts[1::2] = [SIDES[name][side] if name in SIDES else self._values[name][row] for name in parts[1::2]]
        if escape:
            parts = [glob.escape(part) for part in parts]
            parts[::2] = [part.replace("[*]", "*") for part in parts[::2]]
        return "".join(parts)

    def matches(self, row: int, side: int) -> list[Path]:
        """The files or folders that exist."""
        if "*" not in self.text:
            return [path] if exists(path := self.path(row, side)) else []
        found = glob.glob(self.filled(row, side, escape=True), root_dir=self._base)  # noqa: PTH207 (may be absolute)
        return [self._base / name for name in sorted(found)]

    def path(self, row: int, side: int) -> Path:
        """The one path for this row and hemisphere, whether or not it exists."""
        found = self.matches(row, side) if "*" in self.text else []
        if len(found) > 1:
            raise InputError(f"{len(found)} files fit {self.filled(row, side)}: {found[0].name}, {found[1].name}.")
        return found[0] if found else self._base / self.filled(row, side)

    def pair(self, row: int, sides: tuple[int, int]) -> tuple[Path, Path]:
        """The paths for :attr:`Options.sides`."""
        return self.path(row, sides[0]), self.path(row, sides[1])

    def for_everyone(self, what: str, sides: tuple[int, int]) -> tuple[Path, Path]:
        """The paths of something that all scans share, such as an atlas."""
        if self.varies:
            raise InputError(f"The {what} is the same for everyone, so its path has no {{id}}; got {self.text}.")
        return self.pair(0, sides)


def _column(name: str, people: People, text: str) -> list[str]:
    column = {"id": people.id, "visit": people.visit}.get(name) or find_column(people.table, name)
    if column is None:
        raise InputError(
            f"{text} has {{{name}}}, which is not a column of {people.name}. Use {{id}}, {{hemi}} (lh, rh), "
            "{H} (L, R), {side} (left, right), {visit} with --visit, or a column's name."
        )
    return list(as_text(people.table[column]).fillna(""))

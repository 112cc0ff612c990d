"""The errors that users can act on. The command line prints them without a traceback."""

from collections.abc import Iterable, Sequence


class GeosurfError(Exception):
    """Any error of geosurf's. Its message names the thing, the cause and the way out.

    Examples
    --------
    >>> import geosurf as gs
    >>> try:
    ...     gs.load("missing")
    ... except gs.GeosurfError as error:
    ...     print("missing" in str(error))
    True
    """


class InputError(GeosurfError, ValueError):
    """A file, table, array or option that can't be used as given.

    Examples
    --------
    >>> import geosurf as gs
    >>> try:
    ...     gs.Icosphere(9)
    ... except gs.InputError as error:
    ...     print(error)
    An icosphere's order is a whole number from 0 to 7; got 9.
    """

    @classmethod
    def listing(cls, problems: Sequence[str]) -> "InputError":
        """One error for all the problems found, so that they can be mended in one go."""
        if len(problems) == 1:
            return cls(problems[0])
        return cls(f"{len(problems):,} problems:\n" + "\n".join(f"  - {problem}" for problem in problems))


class StoreError(GeosurfError):
    """A stored cohort, model or analysis that can't be read, or a result that can't be written.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 2}, order=2).cohort
    >>> cohort.save("cohort")
    >>> try:
    ...     cohort.save("cohort")
    ... except gs.StoreError as error:
    ...     print("overwrite" in str(error))
    True
    """


def some(names: Iterable[object], most: int = 3) -> str:
    """The first few names for a message, and how many more there are."""
    shown = list(map(str, names))
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")


def listed(names: Iterable[object]) -> str:
    """One or more names as a sentence has them: "age, sex and site"."""
    *most, last = map(str, names)
    return f"{', '.join(most)} and {last}" if most else last

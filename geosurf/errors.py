"""The errors that users can act on. The command line prints them without a traceback."""

from collections.abc import Iterable, Sequence


class GeosurfError(Exception):
    """An error whose message names the thing, the cause and the way out."""


class InputError(GeosurfError, ValueError):
    """A file, table, array or option that can't be used as given."""

    @classmethod
    def listing(cls, problems: Sequence[str]) -> "InputError":
        """One error for all the problems found, so that they can be mended in one go."""
        if len(problems) == 1:
            return cls(problems[0])
        return cls(f"{len(problems):,} problems:\n" + "\n".join(f"  - {problem}" for problem in problems))


class StoreError(GeosurfError):
    """A stored cohort, model or analysis that can't be read, or a result that can't be written."""


def some(names: Iterable[object], most: int = 3) -> str:
    """The first few names for a message, and how many more there are."""
    shown = list(map(str, names))
    return ", ".join(shown[:most]) + (f" and {len(shown) - most:,} more" if len(shown) > most else "")

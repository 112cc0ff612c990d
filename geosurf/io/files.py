"""What every reader does around its format: name the file and the cause when it can't be read."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from geosurf.errors import GeosurfError, InputError
from geosurf.storage import note_read

# Unlike Path's methods, these answer False where a name is too long or a folder is closed to the user.
exists, is_dir, is_file = os.path.exists, os.path.isdir, os.path.isfile


@contextmanager
def reading(path: Path, kind: str, max_bytes: int | None = None) -> Iterator[None]:
    """Check that ``path`` is a file of a usable size, and report what fails in the block as that file's fault."""
    try:
        if not path.is_file():
            raise InputError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
        size = path.stat().st_size
        if not size:
            raise InputError(f"{path} is empty.")
        if max_bytes and size > max_bytes:
            raise InputError(f"{path} has {size >> 20:,} MB, and the limit for a {kind} is {max_bytes >> 20:,} MB.")
        note_read(path)
        yield
    except GeosurfError:
        raise
    except PermissionError:
        raise InputError(f"{path} can't be read: permission denied.") from None
    except Exception as error:
        raise InputError(f"{path} is truncated, damaged or not a {kind} ({error}).") from error


def file_format(path: Path) -> str:
    """The last part of the name, before any .gz."""
    return path.name.lower().removesuffix(".gz").rpartition(".")[2]


def is_packed(path: Path) -> bool:
    return path.suffix.lower() in (".gz", ".mgz")


def decoded(content: bytes) -> str:
    """Text as an editor or a spreadsheet saved it."""
    from bs4 import UnicodeDammit

    # Statistical detectors misread short UTF-8, so the encodings are named.
    return UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""


def names_in(folder: Path) -> list[str]:
    """What a folder holds; nothing if it can't be listed, which reading one of its files will then explain."""
    try:
        return os.listdir(folder)  # noqa: PTH208 (a path for each of a million files is slow)
    except (OSError, ValueError):
        return []

"""Results on disk: written whole or not at all, never over something unasked, and stamped with a format version."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from geosurf.errors import GeosurfError, StoreError

PathLike = str | os.PathLike[str]

# Lists what geosurf wrote into a folder, so that overwrite can never remove the user's own files.
# It is empty in a folder that grows in place, as a benchmark's does.
MARKER = ".geosurf"


class _WriteError(StoreError):
    """The disk failed, and not the job, which is worth resuming."""


def check_free(path: PathLike, *, overwrite: bool = False) -> None:
    """Raise unless a result may be written to ``path``."""
    path = Path(path)
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    if path.is_dir() and not (path / MARKER).exists():
        raise StoreError(f"{path} holds files that geosurf did not write. Choose a new or empty folder.")
    if not overwrite:
        raise StoreError(
            f"{path} already exists. Choose another name, or replace it with --overwrite (overwrite=True)."
        )
    listed = (path / MARKER).read_text("utf-8").splitlines() if path.is_dir() else []
    if listed and (added := sorted(_entries(path) - set(listed))):
        raise StoreError(f"Replacing {path} would remove {', '.join(added[:5])}, added since. Move that out first.")


@contextmanager
def new_folder(path: PathLike, *, overwrite: bool = False, resume: str | None = None) -> Iterator[Path]:
    """Yield a hidden folder beside ``path``, which becomes ``path`` when the block ends without an error.

    ``resume`` is a fingerprint of the job's inputs. With it, the hidden folder outlives a kill, an interrupt or a full
    disk, and the next job with the same fingerprint finds its contents.
    """
    if Path(path).is_file():
        raise StoreError(f"{path} is a file, but this result is a folder. Choose another name.")
    with _claimed(path, overwrite) as (target, staging):
        marker = staging / MARKER
        if not (resume and marker.exists() and marker.read_text("utf-8") == resume):
            shutil.rmtree(staging, ignore_errors=True)
        try:
            staging.mkdir(exist_ok=True)
            marker.write_text(resume or "")
            yield staging
            marker.write_text("\n".join(sorted(_entries(staging))), "utf-8")
        except BaseException as error:
            refused = isinstance(error, GeosurfError) and not isinstance(error, _WriteError)
            if resume is None or refused:
                shutil.rmtree(staging, ignore_errors=True)
            raise
        replaced = _beside(target, "replaced")
        shutil.rmtree(replaced, ignore_errors=True)
        if target.exists():
            target.rename(replaced)
        staging.rename(target)
        shutil.rmtree(replaced, ignore_errors=True)


@contextmanager
def new_file(path: PathLike, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a hidden file name with the same ending as ``path``, which becomes ``path`` when the block ends."""
    if Path(path).is_dir():
        raise StoreError(f"{path} is a folder, but this result is one file. Give a file name.")
    with _claimed(path, overwrite) as (target, staging):
        try:
            yield staging
            staging.replace(target)
        finally:
            staging.unlink(missing_ok=True)


def write_manifest(folder: Path, kind: str, version: int, content: Mapping[str, Any]) -> None:
    """Write ``<kind>.json``, which says what a stored folder is."""
    text = json.dumps({"format_version": version, **content}, indent=1)
    (folder / f"{kind}.json").write_text(text + "\n", encoding="utf-8")


@contextmanager
def open_store(folder: PathLike, kind: str, version: int) -> Iterator[dict[str, Any]]:
    """Yield the manifest of a stored ``kind``. What fails while the block reads the folder is reported as damage."""
    manifest = Path(folder) / f"{kind}.json"
    if not manifest.is_file():
        cause = f"it has no {manifest.name}" if Path(folder).exists() else "it does not exist"
        raise StoreError(f"{folder} is not a stored geosurf {kind}: {cause}.")
    try:
        content = json.loads(manifest.read_text(encoding="utf-8"))
        if content["format_version"] > version:
            raise StoreError(
                f"{folder} is a {kind} of format {content['format_version']}, and this geosurf reads formats up to "
                f"{version}. Upgrade geosurf."
            )
        yield content
    except GeosurfError:
        raise
    except Exception as error:
        raise StoreError(f"The {kind} in {folder} is damaged ({error!r}). Restore it or make it again.") from error


def _entries(folder: Path) -> set[str]:
    """Hidden files are left out, since file browsers add their own."""
    return {entry.relative_to(folder).as_posix() for entry in folder.rglob("[!.]*")}


def _beside(target: Path, role: str) -> Path:
    return target.with_name(f".{role}.{target.name}")


@contextmanager
def _claimed(path: PathLike, overwrite: bool) -> Iterator[tuple[Path, Path]]:
    """Hold the only right to write ``path``; yield it and its staging name."""
    from filelock import FileLock, Timeout

    target = Path(path).resolve()
    check_free(path, overwrite=overwrite)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(lock := _beside(target, "lock"), timeout=0):
            try:
                # A run that was killed while it replaced a folder left the earlier result under this name.
                if not target.exists() and _beside(target, "replaced").exists():
                    _beside(target, "replaced").rename(target)
                check_free(path, overwrite=overwrite)
                yield target, _beside(target, "partial")
            finally:
                if os.name == "posix":
                    lock.unlink(missing_ok=True)
    except Timeout:
        raise StoreError(f"Another run is writing {path}. Wait for it, or choose another name.") from None
    except OSError as error:
        raise _WriteError(f"Could not write {path}: {error}. Earlier results are unchanged.") from error

"""Results on disk: written whole or not at all, never over something unasked, and stamped with a format version."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from geosurf.errors import GeosurfError, StoreError

PathLike = str | os.PathLike[str]

# Lists what geosurf wrote into a folder, so that overwrite can never remove the user's own files.
# It is empty in a folder that grows in place, as a benchmark's does.
MARKER = ".geosurf"
# Our own working files, and what file browsers and network drives leave in any folder.
_NOT_CONTENT = re.compile(
    r"\.geosurf|\.lock|\.(lock|partial|replaced)\..*|\.DS_Store|\._.*|\.directory|\.nfs.*|Thumbs\.db|desktop\.ini"
)

_inputs: ContextVar[tuple[Path, ...]] = ContextVar("inputs", default=())
_folders_read: set[str] = set()


class BusyError(StoreError):
    """Another process is writing this result."""


class _WriteError(StoreError):
    """The disk failed, and not the job, which is worth resuming."""


@contextmanager
def protecting(inputs: Iterable[PathLike]) -> Iterator[None]:
    """Inside the block no result replaces one of these files or folders, or a folder that holds one."""
    token = _inputs.set((*_inputs.get(), *(Path(os.path.realpath(each)) for each in inputs)))
    try:
        yield
    finally:
        _inputs.reset(token)


def note_read(file: Path) -> None:
    """Remember that this process has read ``file``. Only a result of the same kind can then replace its folder."""
    _folders_read.add(str(file.absolute().parent))


def check_free(path: PathLike, *, overwrite: bool = False, own_part: bool = False) -> None:
    """Raise unless a result may be written to ``path``. With ``own_part``, the folder around it updates itself."""
    path = Path(path)
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    _check_not_an_input(path)
    if not own_part:
        _check_not_a_part(path)
    if path.is_dir() and not (path / MARKER).exists():
        raise StoreError(f"{path} holds files that geosurf did not write. Choose a new or empty folder.")
    if not overwrite:
        raise StoreError(
            f"{path} already exists. Choose another name, or replace it with --overwrite (overwrite=True)."
        )
    if path.is_dir() and (added := sorted(_entries(path) - (listed := _listed(path)))):
        if not listed:
            raise StoreError(f"{path} is a benchmark's folder, which no other result replaces. Choose another name.")
        raise StoreError(f"Replacing {path} would remove {', '.join(added[:5])}, added since. Move that out first.")


@contextmanager
def new_folder(
    path: PathLike, *, overwrite: bool = False, resume: str | None = None, own_part: bool = False
) -> Iterator[Path]:
    """Yield a hidden folder beside ``path``, which becomes ``path`` when the block ends without an error.

    ``resume`` is a fingerprint of the job's inputs. With it, the hidden folder outlives a kill, an interrupt or a full
    disk, and the next job with the same fingerprint finds its contents.
    """
    if Path(path).is_file():
        raise StoreError(f"{path} is a file, but this result is a folder. Choose another name.")
    with _claimed(path, overwrite, own_part) as (target, staging):
        marker = staging / MARKER
        if not (resume and marker.exists() and marker.read_text("utf-8") == resume):
            shutil.rmtree(staging, ignore_errors=True)
        try:
            staging.mkdir(exist_ok=True)
            marker.write_text(resume or "")
            yield staging
            _check_same_kind_if_read(target, staging)
        except BaseException as error:
            refused = isinstance(error, GeosurfError) and not isinstance(error, _WriteError)
            if resume is None or refused:
                shutil.rmtree(staging, ignore_errors=True)
            raise
        # The job may have run for hours, during which the user put files there. Its checkpoints are kept.
        check_free(target, overwrite=overwrite, own_part=own_part)
        marker.write_text("\n".join(sorted(_entries(staging))), "utf-8")
        replaced = _beside(target, "replaced")
        shutil.rmtree(replaced, ignore_errors=True)
        if target.exists():
            target.rename(replaced)
        staging.rename(target)
        shutil.rmtree(replaced, ignore_errors=True)


@contextmanager
def new_file(path: PathLike, *, overwrite: bool = False, own_part: bool = False) -> Iterator[Path]:
    """Yield a hidden file name with the same ending as ``path``, which becomes ``path`` when the block ends."""
    if Path(path).is_dir():
        raise StoreError(f"{path} is a folder, but this result is one file. Give a file name.")
    with _claimed(path, overwrite, own_part) as (target, staging):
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
    note_read(manifest)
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
    found = (entry.relative_to(folder) for entry in folder.rglob("*"))
    return {entry.as_posix() for entry in found if not any(map(_NOT_CONTENT.fullmatch, entry.parts))}


def _listed(folder: Path) -> set[str]:
    return set((folder / MARKER).read_text("utf-8").splitlines())


def _kinds(folder: Path) -> set[str]:
    """The names of a folder's manifests."""
    found = set()
    for file in folder.glob("*.json"):
        with suppress(OSError, ValueError, TypeError):
            if "format_version" in json.loads(file.read_text("utf-8")):
                found.add(file.stem)
    return found


def _check_not_an_input(path: Path) -> None:
    target = path.resolve()
    for each in _inputs.get():
        # A folder without a marker is the user's own, or a result that was copied without its hidden files.
        inside = target.is_file() and target.is_relative_to(each) and not (each / MARKER).exists()
        if inside or each.is_relative_to(target):
            raise StoreError(f"{path} would replace {'a file of ' * inside}the input {each}. Choose another name.")


def _check_not_a_part(path: Path) -> None:
    target = path.resolve()
    for owner in target.parents:
        if owner.name.startswith(".partial."):
            return
        if not (owner / MARKER).is_file():
            continue
        # Compared without case, as macOS and Windows compare names.
        listed = {name.casefold() for name in _listed(owner)}
        # The demo's folder merely holds results, each of which can be made again.
        is_held = (target / MARKER).exists() and not _kinds(owner)
        if not is_held and (not listed or target.relative_to(owner).as_posix().casefold() in listed):
            raise StoreError(f"{path} is a part of the stored result {owner}, which needs it. Choose another name.")


def _check_same_kind_if_read(target: Path, staging: Path) -> None:
    """A call from Python has no list of inputs, but a cohort that was opened must not become the run made from it."""
    if (
        (target / MARKER).exists()
        and _kinds(target) != _kinds(staging)
        and any(Path(folder).resolve().is_relative_to(target) for folder in tuple(_folders_read))
    ):
        raise StoreError(
            f"This result would replace the input {target}, which is of another kind. Choose another name."
        )


def _beside(target: Path, role: str) -> Path:
    return target.with_name(f".{role}.{target.name}")


@contextmanager
def _claimed(path: PathLike, overwrite: bool, own_part: bool) -> Iterator[tuple[Path, Path]]:
    """Hold the only right to write ``path``; yield it and its staging name."""
    from filelock import FileLock, Timeout

    target = Path(path).resolve()
    check_free(path, overwrite=overwrite, own_part=own_part)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(lock := _beside(target, "lock"), timeout=0):
            try:
                # A run that was killed while it replaced a folder left the earlier result under this name.
                if not target.exists() and _beside(target, "replaced").exists():
                    _beside(target, "replaced").rename(target)
                check_free(path, overwrite=overwrite, own_part=own_part)
                yield target, _beside(target, "partial")
            finally:
                if os.name == "posix":
                    lock.unlink(missing_ok=True)
    except Timeout:
        raise BusyError(f"Another run is writing {path}. Wait for it, or choose another name.") from None
    except OSError as error:
        raise _WriteError(f"Could not write {path}: {error}. Earlier results are unchanged.") from error

"""The sizes that a surface file may have."""

from pathlib import Path

from geosurf.errors import InputError

MAX_VERTICES = 5_000_000
MAX_MAPS = 200_000
MAX_UNPACKED_BYTES = 2**30
"""For formats that must be read whole. An uncompressed MGH or NIfTI file is memory-mapped, and has no such limit."""

TEMPLATE_SIZES = (10_242, 32_492, 40_962, 59_292, 163_842)
"""Vertices in a hemisphere of fsaverage5, fs_LR 32k, fsaverage6, fs_LR 59k and fsaverage."""


def template_size(path: Path, at_least: int) -> int:
    """For a file that lists vertices without saying how many there are: the smallest usual template with as many."""
    check_size(path, at_least)
    return next((size for size in TEMPLATE_SIZES if at_least <= size < 1.2 * at_least), at_least)


def check_size(path: Path, vertices: int, maps: int = 1) -> None:
    """Refuse a header that claims an absurd size, before anything of that size is made."""
    if not (0 < vertices <= MAX_VERTICES and 0 < maps <= MAX_MAPS):
        raise InputError(
            f"{path}: its header claims {maps:,} × {vertices:,} values, and the limits are {MAX_MAPS:,} maps of "
            f"{MAX_VERTICES:,} vertices. It is damaged, or a volume and not a surface file."
        )


def check_unpacked(path: Path, size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES >> 20:,} MB. An uncompressed .mgh may be "
            "of any size."
        )

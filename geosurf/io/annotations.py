"""FreeSurfer's .annot files.

nibabel's reader takes no notice of the vertex numbers in a file, and pairs names with the wrong colours where the
numbers in the colour table have gaps.
"""

from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from geosurf.errors import InputError
from geosurf.io.files import decoded, reading
from geosurf.io.limits import MAX_UNPACKED_BYTES, check_size


def read_annotation(path: Path) -> tuple[NDArray[np.int64], dict[int, str]]:
    """[V] each vertex's colour as a number, and the name of each colour in the file's table."""
    with reading(path, "FreeSurfer annotation", MAX_UNPACKED_BYTES), path.open("rb") as file:
        check_size(path, count := _number(file))
        vertices, colours = np.frombuffer(file.read(8 * count), ">i4", 2 * count).reshape(count, 2).T
        if file.read(4) != (1).to_bytes(4, "big"):
            raise InputError(f"{path} has no colour table, so nothing names its regions. Save it with one.")
        entries = _colour_table(file)
    if vertices.min() < 0 or vertices.max() >= count:
        raise InputError(f"{path} is damaged: it has {count:,} vertices, but labels vertex {vertices.max():,}.")
    keys = np.full(count, -1)
    keys[vertices] = colours
    names: dict[int, str] = {}
    for colour, name in entries:
        if names.setdefault(colour, name) != name and colour in keys:
            raise InputError(
                f"{path} gives {names[colour]} and {name} the same colour, by which alone an annotation tells regions "
                "apart. Make it again with a colour for each."
            )
    return keys, names


def _colour_table(file: BinaryIO) -> list[tuple[int, str]]:
    count = _number(file)
    is_numbered = count < 0  # then it is minus the version, and the highest entry number follows
    if is_numbered:
        _number(file)
    _text(file)  # the file that the table came from
    entries = []
    for _ in range(_number(file) if is_numbered else count):
        if is_numbered:
            _number(file)
        name = _text(file)
        red, green, blue, _ = (_number(file) for _ in range(4))
        entries.append((red + (green << 8) + (blue << 16), name))
    return entries


def _number(file: BinaryIO) -> int:
    return int(np.frombuffer(file.read(4), ">i4", 1)[0])


def _text(file: BinaryIO) -> str:
    return decoded(file.read(_number(file)).partition(b"\0")[0])

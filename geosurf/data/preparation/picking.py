"""The one map, of one hemisphere, that is meant in a file."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geosurf.anatomy.cortex import HEMISPHERES
from geosurf.anatomy.orders import order_of
from geosurf.data.preparation.plan import Source
from geosurf.errors import InputError
from geosurf.io.maps import MapFile, open_maps


class MapReader:
    """Keeps the file read last, and the ``stacks`` that had to be unpacked, since more is about to be asked of them."""

    def __init__(self) -> None:
        self.stacks: dict[Path, MapFile] = {}
        self._last: dict[Path, MapFile] = {}

    def read(self, source: Source, side: int, feature: str) -> NDArray[Any]:
        file = self.stacks.get(source.path) or self._last.get(source.path) or open_maps(source.path)
        # A memory map is opened anew each time, so that the pages already read are let go.
        if not isinstance(file.values, np.memmap):
            self._last = {source.path: file}
            if source.stacked:
                self.stacks[source.path] = file
        values = file.values[_place(file, source, feature)]
        if source.both:
            is_one = file.hemisphere in HEMISPHERES or len(values) % 2 or order_of(len(values)) is not None
            if is_one:
                raise InputError(f"{source.path} holds one hemisphere. Put {{hemi}} where the path says lh or rh.")
            return values.reshape(2, -1)[side]
        if file.hemisphere == "both":
            raise InputError(f"{source.path} holds both hemispheres, so its path needs no {{hemi}}.")
        if file.hemisphere not in (None, HEMISPHERES[side]):
            raise InputError(
                f"{source.path} has left and right swapped: it is given as {HEMISPHERES[side]}, but its header says "
                f"{file.hemisphere}."
            )
        return values


def _place(file: MapFile, source: Source, feature: str) -> int:
    place = 0 if source.pick is None and len(file.values) == 1 else source.pick
    if not isinstance(place, int):
        wanted, names = (place or feature).casefold(), [name.casefold() for name in file.names]
        fitting = [index for index, name in enumerate(names) if (name == wanted if wanted in names else wanted in name)]
        place = fitting[0] if len(fitting) == 1 else -1
    if not 0 <= place < len(file.values):
        named = f" ({', '.join(file.names[:8])})" if any(file.names) else ""
        raise InputError(
            f"{source.path} holds {len(file.values):,} maps{named}, and it is not clear which is {feature}. "
            "End the path with #NAME or #NUMBER, counted from 1."
        )
    return place

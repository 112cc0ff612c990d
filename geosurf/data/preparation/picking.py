"""The one map, of one hemisphere, that is meant in a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from geosurf.anatomy.cortex import HEMISPHERES
from geosurf.anatomy.orders import cortex_mask, order_of
from geosurf.data.preparation.plan import Source
from geosurf.errors import InputError
from geosurf.io.limits import TEMPLATE_SIZES
from geosurf.io.maps import MapFile, open_maps


@dataclass(frozen=True, eq=False)
class FileLayout:
    """The ``sides`` to read, 0 for left and 1 for right; and by side, where known, its vertex count and its mask.

    A file for a surface that has no left and right is read ``whole``, as side 0.
    """

    sides: tuple[int, ...] = (0, 1)
    sizes: Mapping[int, int] = field(default_factory=dict)
    masks: Mapping[int, NDArray[np.bool_]] = field(default_factory=dict)
    whole: bool = False


class MapReader:
    """Keeps the file read last, and the ``stacks`` that had to be unpacked, since more is about to be asked of them."""

    def __init__(self, layout: FileLayout) -> None:
        self.layout = layout
        self.stacks: dict[Path, MapFile] = {}
        self._last: dict[Path, MapFile] = {}

    def open(self, source: Source) -> MapFile:
        file = self.stacks.get(source.path) or self._last.get(source.path) or open_maps(source.path)
        # A memory map is opened anew each time, so that the pages already read are let go.
        if not isinstance(file.values, np.memmap):
            self._last = {source.path: file}
            if source.stacked:
                self.stacks[source.path] = file
        return file

    def read(self, source: Source, side: int, feature: str) -> NDArray[Any]:
        """[V] with NaN outside the mask, and so at the vertices that a file without the medial wall leaves out."""
        file = self.open(source)
        place = _place(file, source, feature)
        values = file.values[place] if self.layout.whole else self._one_side(file, place, source, side)
        mask = self.layout.masks.get(side)
        if mask is None and not self.layout.sizes and len(values) not in TEMPLATE_SIZES:
            ours = (cortex_mask(order)[side] for order in (5, 6, 7) if 0.85 < len(values) / (10 * 4**order) < 0.95)
            mask = next((each for each in ours if each.sum() == len(values)), None)
        if mask is None or len(values) not in (len(mask), mask.sum()):
            return values
        masked = np.full(len(mask), np.nan, np.float32)
        masked[mask] = values[mask] if len(values) == len(mask) else values
        return masked

    def _one_side(self, file: MapFile, place: int, source: Source, side: int) -> NDArray[Any]:
        if source.both and file.hemisphere != "both":
            if left := self._left_count(file):
                return np.split(file.values[place], [left])[side]
            if len(self.layout.sides) > 1:
                raise InputError(
                    f"{source.path} holds one hemisphere. Put {{hemi}} where the path says lh or rh, or use that one "
                    "alone with --hemisphere."
                )
        return file.side(HEMISPHERES[side], place)

    def _left_count(self, file: MapFile) -> int | None:
        """Where the right hemisphere starts, in a file that may hold both without saying so."""
        count, layout = file.values.shape[1], self.layout
        if file.hemisphere:
            return None
        for sizes in ([int(mask.sum()) for mask in layout.masks.values()], list(layout.sizes.values())):
            if len(sizes) == 2 and sum(sizes) == count:
                return sizes[0]
        if len(layout.sides) == 1:
            return count // 2 if count / 2 in (list(layout.sizes.values()) or TEMPLATE_SIZES) else None
        is_one = count % 2 or order_of(count) is not None or count in (*TEMPLATE_SIZES, *layout.sizes.values())
        return None if is_one else count // 2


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

"""The one type that every head and every attribution method explains in."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from geosurf.anatomy.cortex import Cortex
from geosurf.explanation.files import write_explanation
from geosurf.explanation.relevance import RelevanceMaps
from geosurf.storage import PathLike, new_folder


class Explanation(RelevanceMaps):
    """What each vertex adds to one output of a model, for each scan. Indexing gives the explanation of some scans.

    ``maps`` is [subjects, vertices], positive where a vertex speaks for the ``target``, and ``output`` [subjects] is
    what they explain. :class:`~geosurf.explanation.relevance.RelevanceMaps` describes the other values.
    """

    def to_nilearn(self) -> Any:
        """A nilearn ``SurfaceImage`` with a sample for each scan, on the inflated template where this is a cortex."""
        from nilearn.surface import InMemoryMesh, SurfaceImage

        shape = self.surface.geometry() if isinstance(self.surface, Cortex) else self.surface
        count, faces = self.surface.n_parts, self.surface.part.faces
        sides = ("left", "right")[:count]
        meshes = [InMemoryMesh(points, np.array(faces)) for points in np.split(np.array(shape.vertices), count)]
        data = np.split(self.maps[0] if len(self) == 1 else self.maps.T, count)
        return SurfaceImage(dict(zip(sides, meshes, strict=True)), dict(zip(sides, data, strict=True)))

    def save(self, folder: PathLike, *, overwrite: bool = False, **options: Any) -> None:
        """Write each scan's map and the mean map as GIFTI and MGH, and the tables by region, into a new folder.

        ``options`` are those of :func:`~geosurf.explanation.files.write_explanation`, such as ``groups`` and ``atlas``.
        """
        with new_folder(folder, overwrite=overwrite) as staging:
            write_explanation([self], staging, **options)


def join(parts: Iterable[Explanation], count: int) -> Explanation:
    """One explanation of ``count`` scans from those of consecutive batches, holding one batch at a time beside it."""
    arrays: dict[str, Any] = {}
    keys, start = [], 0
    for part in parts:
        for name in ("maps", "output", "channels"):
            if (values := getattr(part, name)) is not None:
                if not start:
                    arrays[name] = np.empty((count, *values.shape[1:]), values.dtype)
                arrays[name][start : start + len(part)] = values
        keys.append(part.keys)
        start += len(part)
    return replace(part, **arrays, keys=None if part.keys is None else pd.concat(keys, ignore_index=True))

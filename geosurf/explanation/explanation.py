"""The one type that every head and every attribution method explains in."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from geosurf.anatomy.cortex import Cortex, has_hemispheres
from geosurf.explanation.files import write_explanation
from geosurf.explanation.relevance import RelevanceMaps
from geosurf.storage import PathLike, new_folder


class Explanation(RelevanceMaps):
    """What each vertex adds to one output of a model, for each scan. Indexing gives the explanation of some scans.

    :meth:`regions` and :meth:`relevance` sum it by region, and ``remainder`` is what belongs to no vertex.

    Attributes
    ----------
    maps
        [subjects, vertices] in the output's units: positive where a vertex speaks for the target; 0 where masked.
    output
        [subjects] what is explained: the target's logit or probability, or the predicted value.
    target, method, surface
        The class or quantity that the maps speak for; how they were made; and their mesh.
    channels, features
        [subjects, vertices, channels], which sum to ``maps``, or None if the method can't tell; and their names.
    orientation
        The sign that makes negative abnormal, as in ``oriented``: −1 for a disease; 1 for the control class or a
        number.
    keys, simulated, atlas
        Each scan's person and visit; whether they are simulated; and the cohort's own regions, if any.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulate({"CN": 20, "AD": 20}, order=2).cohort
    >>> explanation = gs.SurfaceClassifier().fit(cohort, "diagnosis").explain(cohort[:3])
    >>> explanation.target, explanation.maps.shape, "relevance:lh_insula" in explanation.regions()
    ('AD', (3, 324), True)
    """

    def to_nilearn(self) -> Any:
        """A nilearn ``SurfaceImage`` with a sample for each scan, on the inflated template where this is a cortex.

        A surface without hemispheres is its ``left`` part.
        """
        from nilearn.surface import SurfaceImage

        shape = self.surface.geometry() if isinstance(self.surface, Cortex) else self.surface
        if has_hemispheres(shape):
            parts = {"left" if side == "lh" else "right": shape.piece(side) for side in shape.pieces}
        else:
            parts = dict.fromkeys(("left", "right")[: shape.n_parts], shape.part)
        ends = np.cumsum([part.n_vertices for part in parts.values()])
        data = dict(zip(parts, np.split(self.maps[0] if len(self) == 1 else self.maps.T, ends[:-1]), strict=True))
        return SurfaceImage({side: part.to_nilearn() for side, part in parts.items()}, data)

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

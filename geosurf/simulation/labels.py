"""Cohorts with a known label at each vertex: lesions drawn on any maps, and parcellations of warped templates."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse.csgraph import dijkstra

from geosurf.anatomy.cortex import cortex
from geosurf.anatomy.names import BACKGROUND
from geosurf.anatomy.templates import template
from geosurf.data.cohort import Cohort
from geosurf.errors import InputError
from geosurf.mesh.geodesics import edge_lengths
from geosurf.mesh.icosphere import icosphere
from geosurf.mesh.location import locate
from geosurf.mesh.smoothing import smooth
from geosurf.simulation.brains import BASE, VARIATION, from_order, smooth_noise

_FOLDING = ("sulc", "curv")


def draw_lesions(
    cohort: Cohort,
    *,
    share: float = 0.5,
    area: tuple[float, float] = (400, 1600),
    depth: tuple[float, float] = (0.2, 0.4),
    fwhm: float = 0.0,
    smoother: str = "freesurfer",
    random_state: int | None = 0,
) -> Cohort:
    """A simulated copy of a cohort in which some scans have one round lesion, anywhere, in their first feature.

    Parameters
    ----------
    cohort
        Real or simulated maps.
    share
        The share of scans that get a lesion.
    area
        The least and the greatest size of a lesion, in mm².
    depth
        The least and the greatest share of its value that the feature loses there. Negative shares thicken.
    fwhm, smoother
        How much the cohort's maps are smoothed, in mm, and how. The change is smoothed alike, as a real one would be.
    random_state
        The same seed gives the same result.

    Returns
    -------
    Cohort
        With the label map ``lesion``, and the column ``has_lesion``.

    Examples
    --------
    >>> import geosurf as gs
    >>> cohort = gs.simulation.draw_lesions(gs.simulate({"CN": 10}, order=4).cohort)
    >>> int(cohort.table["has_lesion"].sum()), cohort.labels["lesion"].names
    (5, ('background', 'lesion'))
    """
    if not (0 <= share <= 1 and 0 < area[0] <= area[1]):
        raise InputError(f"share is from 0 to 1, and area a range above 0; got {share} and {area}.")
    random, surface, maps = np.random.default_rng(random_state), cohort.surface, cohort.read().copy()
    ill = random.permutation(len(cohort)) < round(share * len(cohort))
    masks, lengths = np.zeros(maps.shape[:2], bool), edge_lengths(surface.geometry("white"))
    for row in np.flatnonzero(ill):
        distance = dijkstra(lengths, directed=False, indices=random.choice(np.flatnonzero(surface.mask)))
        nearest = np.argsort(distance)[: np.isfinite(distance).sum()]
        count = np.searchsorted(surface.vertex_areas[nearest].cumsum(), random.uniform(*np.sqrt(area)) ** 2)
        masks[row, nearest[: count + 1]] = True
    loss = masks * maps[..., 0] * random.uniform(*depth, size=(len(maps), 1)).astype(np.float32)
    maps[..., 0] -= smooth(loss, surface, fwhm, smoother=smoother) if fwhm else loss
    table, id, visit = cohort.table.assign(has_lesion=ill), cohort.id_column, cohort.visit_column
    kept = {name: getattr(cohort, name) for name in ("provenance", "atlas", "follow_up", "labels", "anonymous")}
    drawn = Cohort(table, maps, cohort.features, surface, id=id, visit=visit, simulated=True, **kept)
    return drawn.with_labels("lesion", masks, [BACKGROUND, "lesion"])


def warped_templates(
    count: int, *, order: int = 5, warp: float = 3.5, noise: float = 0.5, random_state: int | None = 0
) -> Cohort:
    """Simulated people whose folds, and Desikan-Killiany regions with them, lie a little off the template's.

    Parameters
    ----------
    count
        The number of people.
    order
        Of the cortex.
    warp
        How far a vertex moves in each person's smooth random warp of the sphere: the root mean square, in degrees.
    noise
        What is added to the maps, as a share of the differences between the people of :func:`simulate`.
    random_state
        The same seed gives the same result.

    Returns
    -------
    Cohort
        With the features sulc and curv, and the label map ``aparc``, whose 34 labels serve both hemispheres.

    Examples
    --------
    >>> import geosurf as gs
    >>> gs.simulation.warped_templates(2, order=3).labels["aparc"].values.shape
    (2, 1284)
    """
    random, surface, fine = np.random.default_rng(random_state), cortex(order), icosphere(max(order, BASE))
    folding = np.stack([template(name, fine.order) for name in _FOLDING], axis=1)
    atlas, points = cortex(fine.order).atlas, surface.part.vertices
    names, merged = np.unique([name[3:] for name in atlas.names], return_inverse=True)
    regions = np.r_[merged, -1][atlas.labels]
    # Each vertex blends the random steps of the nearest of 162 places, with weights that keep their variance.
    blend = np.exp(48 * points @ icosphere(2).vertices.T)
    blend *= np.radians(warp) / np.sqrt(2) / np.linalg.norm(blend, axis=1, keepdims=True)
    maps, labels = np.empty((count, 2, len(points), 2), np.float32), np.empty((count, 2, len(points)), np.int16)
    for row, side in np.ndindex(count, 2):
        moved = (points + blend @ random.normal(size=(blend.shape[1], 3))).T
        corners, weights = locate(fine.vertices.T.copy(), fine.faces, moved / np.linalg.norm(moved, axis=0))
        corners = corners + side * fine.n_vertices
        maps[row, side] = np.einsum("vk,vkc->vc", weights, folding[corners])
        labels[row, side] = regions[corners[np.arange(len(points)), weights.argmax(axis=1)]]
    own = np.stack([from_order(smooth_noise(VARIATION[name], count, random), BASE, order).T for name in _FOLDING], 2)
    values: NDArray[np.float32] = (maps.reshape(own.shape) + np.float32(noise) * own) * surface.mask[:, None]
    table = pd.DataFrame({"participant_id": [f"sub-{number + 1:04}" for number in range(count)]})
    cohort = Cohort(table, values, _FOLDING, surface, id="participant_id", simulated=True)
    return cohort.with_labels("aparc", labels.reshape(count, -1), names.tolist())

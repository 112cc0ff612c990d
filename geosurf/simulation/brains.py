"""Simulated surface maps: the fsaverage template, changed by the person, their age, their scanner and their disease."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from geosurf.anatomy.cortex import cortex
from geosurf.anatomy.templates import template
from geosurf.mesh.icosphere import icosphere, vertex_count
from geosurf.simulation.people import SITES

# Every brain is made on fsaverage5, so that a seed gives the same people and regional measures at every order.
BASE = 5
FEATURES = ("thickness", "curv", "sulc")

# The SD of smooth noise drawn on the icosphere of each order: order 1 varies over lobes, order 5 over millimetres.
# Thickness varies by these shares of itself, curv and sulc in their own units.
VARIATION = {
    "thickness": {1: 0.025, 2: 0.035, 3: 0.045, 4: 0.045, 5: 0.03},
    "curv": {3: 0.015, 4: 0.035, 5: 0.04},
    "sulc": {2: 0.08, 3: 0.15, 4: 0.12},
}
RESCAN = 0.3
"""The noise of one scan, relative to the variation between people."""
WHOLE_CORTEX_SD, BILATERAL_SD = 0.032, 0.03
AGEING_A_YEAR = 0.0022
THICKER_AT_3T = 0.015
BLOCK = 32


@cache
def _neighbour_mean(order: int) -> sparse.csr_array:
    ring = cortex(order).adjacency + sparse.eye_array(2 * vertex_count(order), dtype=np.float32)
    return sparse.csr_array(ring / ring.sum(axis=1)[:, None])


@cache
def soft_regions() -> sparse.csr_array:
    """[V, 68] the Desikan-Killiany regions on fsaverage5, fading into each other. A row sums to 1 on cortex."""
    labels = cortex(BASE).atlas.labels
    inside = np.flatnonzero(labels >= 0)
    regions = sparse.csr_array((np.ones(len(inside), np.float32), (inside, labels[inside])), (len(labels), 68))
    for _ in range(8):
        regions = _neighbour_mean(BASE) @ regions
    return sparse.csr_array(
        regions * ((labels >= 0) / np.maximum(regions.sum(axis=1), 1e-9))[:, None], dtype=np.float32
    )


def from_order(values: NDArray[np.float32], source: int, order: int) -> NDArray[np.float32]:
    """Both hemispheres' ``values`` [V, ...] on another order: a prefix if coarser, interpolated if finer."""
    return np.concatenate(
        [icosphere(source).upsample(side, order)[: vertex_count(order)] for side in np.split(values, 2)]
    )


def smooth_noise(scales: Mapping[int, float], count: int, rng: np.random.Generator) -> NDArray[np.float32]:
    """[V, count] on fsaverage5: the sum of one correlated field per scale."""
    order = min(scales)
    field = np.zeros((2 * vertex_count(order), count), np.float32)
    for finer, sd in scales.items():
        field, order = from_order(field, order, finer), finer
        field += np.float32(sd * np.sqrt(7)) * (_neighbour_mean(order) @ rng.standard_normal(field.shape, np.float32))
    return from_order(field, order, BASE)


def draw_maps(
    scans: pd.DataFrame,
    thinning: NDArray[np.float64],
    features: Sequence[str],
    order: int,
    site_effect: float,
    seed: np.random.SeedSequence,
) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    """The maps [scans, V, features] and regional thickness [scans, 68], given ``thinning`` [scans, 68].

    Every person has the same number of scans, in adjoining rows.
    """
    base, surface = cortex(BASE), cortex(order)
    streams = dict(zip(("site", *FEATURES), map(np.random.default_rng, seed.spawn(1 + len(FEATURES))), strict=True))
    sites = site_effect * (np.array([-1, 0.3, 0.7]) + smooth_noise({1: 0.7, 2: 0.7}, len(SITES), streams["site"]))
    weights = (base.atlas.labels == np.arange(68)[:, None]) * base.vertex_areas
    region_means = sparse.csr_array(weights / weights.sum(axis=1, keepdims=True))
    repeats = len(scans) // scans.participant_id.nunique()

    maps = np.empty((len(scans), surface.n_vertices, len(features)), np.float32)
    regional = np.empty((len(scans), 68))
    for start in range(0, len(scans), BLOCK * repeats):
        rows = slice(start, start + BLOCK * repeats)
        for name in dict.fromkeys(["thickness", *features]):
            values = _individual(name, len(scans[rows]) // repeats, repeats, streams[name])
            if name == "thickness":
                values = _thickness(scans[rows], values, thinning[rows], sites.astype(np.float32))
                regional[rows] = (region_means @ values).T
            else:
                values += template(name, BASE)[:, None]
            if name in features:
                maps[rows, :, features.index(name)] = np.where(surface.mask, from_order(values, BASE, order).T, 0)
    return maps, regional


def _individual(feature: str, people: int, repeats: int, rng: np.random.Generator) -> NDArray[np.float32]:
    """[V, people · repeats] how each scan departs from the template for no reason but the person and the scan."""
    own = smooth_noise(VARIATION[feature], people, rng)
    if feature == "thickness":
        bilateral = np.tile(rng.normal(0, BILATERAL_SD, (34, people)), (2, 1)) + rng.normal(0, WHOLE_CORTEX_SD, people)
        own += soft_regions() @ bilateral.astype(np.float32)
    if repeats == 1:
        return own
    rescan = RESCAN * smooth_noise(VARIATION[feature], people * repeats, rng)
    return np.repeat(own, repeats, axis=1) + rescan


def _thickness(
    scans: pd.DataFrame, individual: NDArray[np.float32], thinning: NDArray[np.float64], sites: NDArray[np.float32]
) -> NDArray[np.float32]:
    """[V, scans] millimetres."""
    whole = -AGEING_A_YEAR * (scans.age - 70) + THICKER_AT_3T * (scans.field_strength == 3)
    change = individual + sites[:, pd.Index(SITES).get_indexer(scans.site)] + whole.to_numpy(np.float32)
    left = soft_regions() @ (1 - thinning.clip(max=0.6)).T.astype(np.float32)
    # The template fades to nothing at the medial wall, where no person's cortex is that thin.
    return np.maximum(template("thickness", BASE), 1.2)[:, None] * np.exp(change) * left

"""Shrinking a noisy mean map scale by scale, so that what is broad is kept and what is chance is not."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from geosurf.mesh.mesh import Mesh
from geosurf.stats.curves import Array

_DEGREES = 10


@dataclass(frozen=True, eq=False)
class Bands:
    """Orthogonal parts of a map or of a row of regional values, from its overall level down to fine detail."""

    mask: NDArray[np.bool_]
    basis: NDArray[np.float32]
    """[masked values, K] orthonormal. What it does not span is the last band."""
    starts: NDArray[np.int64]
    units: Array | float = 1.0
    """[V, C] by which values are divided, so that features of different sizes weigh alike."""

    @classmethod
    def on_surface(cls, surface: Mesh, mean: Array) -> "Bands":
        """Each piece's offset, a band for each degree of polynomials, and multiples of the ``mean`` map [V, C]."""
        bands = _polynomials(surface)
        return cls._of(surface.mask, [*bands, _beyond(_unit(mean[surface.mask]), bands)])

    @classmethod
    def around(cls, mean: Array, sd: Array, surface: Mesh | None) -> "Bands":
        """For values with this ``mean`` and ``sd`` [V, C]. The first band is a shift or a factor common to all."""
        mean, sd = np.nan_to_num(mean), np.nan_to_num(sd)
        if surface is None or not len(surface.faces):
            units = np.where(sd > 0, sd, np.inf)
            common = _unit(np.hstack([sd > 0, mean / units, 1 / units]))
            return cls._of(np.ones(len(sd), bool), [_beyond(common, [])], units)
        offsets, *polynomials = _polynomials(surface)
        common = _unit(np.hstack([(sd > 0), mean, sd])[surface.mask])
        bands = [np.hstack([offsets, _beyond(common, [offsets])])]
        for each in polynomials:
            bands.append(_beyond(each, bands))
        return cls._of(surface.mask, bands)

    @classmethod
    def _of(cls, mask: NDArray[np.bool_], bands: Sequence[Array], units: Array | float = 1.0) -> "Bands":
        sizes = [band.shape[1] for band in bands if band.size]
        return cls(mask, np.hstack(bands).astype(np.float32), np.cumsum([0, *sizes[:-1]]), units)

    def power(self, maps: NDArray[Any]) -> Array:
        """[n, C, bands] the sums of squares of ``maps`` [n, V, C]."""
        values, coordinates = self._split(maps)
        smooth = np.add.reduceat(coordinates.astype(float) ** 2, self.starts, axis=2)
        rest = np.square(values).sum(axis=2, keepdims=True, dtype=float) - smooth.sum(axis=2, keepdims=True)
        return np.concatenate([smooth, rest.clip(0)], axis=2)

    def signal_share(self, maps: Array, noise: Array) -> Array:
        """[n, C, bands] the share of each band's power that exceeds ``noise``: James and Stein's factor."""
        return (1 - noise / self.power(maps).clip(1e-30)).clip(0)

    def site_shares(self, maps: Array, noise: Array, error: Array) -> Array:
        """:meth:`signal_share` for sites' mean ``maps``, without the finer bands that chance explains as well.

        ``noise`` [2, C, bands] is the mean and SD of one person's power, and ``error`` [n, C] the variance of a site's
        mean over one person's.
        """
        expected, scatter = noise[:, None] * error[..., None]
        share = self.signal_share(maps, expected)
        share[..., 1:] *= (self.power(maps) > expected + 2 * scatter)[..., 1:]
        return share

    def scaled(self, maps: Array, factors: Array) -> Array:
        """``maps`` [n, V, C] with each band multiplied by its one of ``factors`` [n, C, bands]."""
        values, coordinates = self._split(maps)
        of_column = np.repeat(factors[..., :-1], np.diff([*self.starts, self.basis.shape[1]]), axis=2)
        kept = factors[..., -1:] * values + np.tensordot((of_column - factors[..., -1:]) * coordinates, self.basis.T, 1)
        result = np.zeros_like(maps)
        result[:, self.mask] = kept.transpose(0, 2, 1)
        return result * np.nan_to_num(self.units, posinf=0)

    def _split(self, maps: NDArray[Any]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """[n, C, masked values] the maps, and [n, C, K] their coordinates in the basis."""
        values = np.ascontiguousarray((maps / self.units)[:, self.mask].transpose(0, 2, 1), dtype=np.float32)
        np.nan_to_num(values, copy=False)
        return values, np.tensordot(values, self.basis, 1)


@lru_cache(maxsize=1)
def _polynomials(surface: Mesh) -> tuple[Array, ...]:
    """Orthonormal [masked vertices, K] for each degree in the coordinates: on a sphere, the spherical harmonics."""
    mask, pieces = surface.mask, np.zeros((surface.n_vertices, len(surface.pieces)))
    for number, vertices in enumerate(surface.pieces.values()):
        pieces[vertices, number] = 1
    position = surface.vertices[mask] - surface.vertices[mask].mean(axis=0)
    position /= np.abs(position).max()
    bands = [linalg.orth(pieces[mask])]
    for _ in range(_DEGREES):
        bands.append(_beyond((bands[-1][:, :, None] * position[:, None]).reshape(len(position), -1), bands))
    return tuple(bands)


def _unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=0).clip(1e-30)


def _beyond(vectors: Array, earlier: Sequence[Array]) -> Array:
    """An orthonormal basis of what ``vectors``, of length up to 1, add to the orthonormal ``earlier``."""
    for known in earlier:
        vectors = vectors - known @ (known.T @ vectors)
    power, directions = np.linalg.eigh(vectors.T @ vectors)
    return vectors @ (directions[:, power > 1e-6] / np.sqrt(power[power > 1e-6]))

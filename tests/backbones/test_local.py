"""The two encoders whose tokens are local."""

import numpy as np
import pytest
import torch

import geosurf as gs
from geosurf.backbones.base import BACKBONES


@pytest.mark.parametrize(
    ("name", "order", "options"),
    [
        ("local", 4, {"grid": 1}),
        ("local", 4, {"grid": 2, "rings": 2, "depth": 3}),
        ("contrast", 4, {}),
        ("contrast", 6, {}),
    ],
)
def test_a_token_depends_on_its_field_and_on_nothing_else(name, order, options):
    torch.manual_seed(0)
    surface = gs.Cortex(order)
    backbone = BACKBONES.get(name)(surface, 2, **options).eval().requires_grad_(False)
    layout, x = backbone.layout, torch.randn(1, surface.n_vertices, 2)
    assert layout.is_local
    assert layout.field.shape[1] < surface.n_vertices / 10
    before = backbone(x).local
    for token in np.flatnonzero(layout.on_surface)[::97]:
        inside = torch.tensor(np.isin(np.arange(surface.n_vertices), layout.field[token]))[:, None]
        assert torch.equal(backbone(x + torch.randn_like(x) * ~inside).local[:, token], before[:, token])
        assert not torch.equal(backbone(x + torch.randn_like(x) * inside).local[:, token], before[:, token])


def test_contrasts_are_powers_of_the_laplacian_on_the_cortex():
    surface = gs.Cortex(3)
    ring = (surface.adjacency.toarray() + np.eye(surface.n_vertices)) * surface.mask
    laplacian = np.eye(surface.n_vertices) - ring / ring.sum(axis=1, keepdims=True).clip(1)
    x = np.random.default_rng(0).normal(size=surface.n_vertices)
    expected = []
    for power, grid in enumerate((2, 2, 3, 3)):
        band, cells = np.linalg.matrix_power(laplacian, power) @ x, surface.patches(grid)
        expected.append(np.ma.array(band[cells], mask=~surface.mask[cells]).mean(axis=1).filled(0).reshape(160, -1))
    found = BACKBONES.get("contrast")(surface, 1).bands(torch.tensor(x)[None, :, None])
    np.testing.assert_allclose(found[0, ..., 0], np.hstack(expected), atol=1e-5)

import numpy as np
import pytest
import torch
from scipy import sparse
from scipy.sparse.csgraph import connected_components

import geosurf as gs
from geosurf.backbones.ms_sit import MultiscaleSiT
from geosurf.errors import InputError
from geosurf.nn.attention import SelfAttention, TransformerBlock
from geosurf.nn.windows import Windowed, windows


def membership(rows):
    return sparse.csr_array((np.ones(rows.size), (np.arange(rows.size) // rows.shape[1], rows.ravel())))


@pytest.mark.parametrize("grid", [2, 3, 4, 5])
@pytest.mark.parametrize("shifted", [False, True])
def test_windows_are_neighbourhoods_that_share_out_the_patches(grid, shifted):
    sphere, members = gs.Icosphere(grid), windows(gs.Icosphere(grid), grid, shifted)
    assert np.array_equal(np.sort(members.ravel()), np.arange(20 * 4**grid))
    corners = sphere.patches(grid)
    touching = membership(corners) @ membership(corners).T
    centres = sphere.vertices[corners].mean(axis=1)
    centres /= np.linalg.norm(centres, axis=1, keepdims=True)
    disc = 2 * np.arccos(1 - 2 / len(members))
    for window in members:
        assert connected_components(touching[window][:, window])[0] == 1
        across = np.arccos((centres[window] @ centres[window].T).min())
        assert across < 1.6 * disc, "a window is little wider than a disc of its area"


WHITE = gs.Cortex(4).piece("lh")


@pytest.mark.parametrize("shifted", [False, True])
def test_windows_on_any_mesh_are_neighbourhoods(shifted):
    members, places = windows(WHITE, 3, shifted), WHITE.geometries["sphere"][WHITE.patches(3)[:, 0]]
    assert np.array_equal(np.sort(members.ravel()), np.arange(1280))
    spread = places[members].var(axis=1).sum(axis=1)
    assert spread.mean() < 2 * 0.1, "twice that of a disc with a twentieth of the unit sphere"


@pytest.mark.parametrize(("surface", "grid"), [*((gs.Icosphere(grid), grid) for grid in (2, 3, 4)), (WHITE, 3)])
def test_shifted_windows_join_all_the_plain_ones(surface, grid):
    shared = membership(windows(surface, grid, True)) @ membership(windows(surface, grid, False)).T
    assert np.diff(shared.indptr).min() >= 2
    assert connected_components(shared.T @ shared)[0] == 1


def test_a_windowed_block_is_the_block_on_each_window():
    torch.manual_seed(0)
    members, block, x = windows(gs.Cortex(2), 2, shifted=True), TransformerBlock(8, 2), torch.randn(2, 640, 8)
    expected = torch.empty_like(x)
    for window in members:
        assert len(set(window // 320)) == 1, "a window lies in one hemisphere"
        expected[:, window] = block(x[:, window])
    torch.testing.assert_close(Windowed(block, members)(x), expected)


def test_a_token_stands_for_the_patches_that_were_merged_into_it():
    torch.manual_seed(0)
    backbone = MultiscaleSiT(gs.Icosphere(4), 1, width=4, depth=1).eval()
    for module in backbone.modules():
        if isinstance(module, SelfAttention):
            torch.nn.init.zeros_(module.out.weight)
    x = torch.randn(1, 2562, 1, requires_grad=True)
    backbone(x).local[0, 7, 0].backward()
    assert set(np.flatnonzero(x.grad)) == set(backbone.layout.vertices[7])


def test_the_published_sizes():
    with torch.device("meta"):
        backbone = MultiscaleSiT(gs.Icosphere(6), 4)
    assert backbone.embedding.patches.shape == (5120, 15)
    heads = [[each.heads for each in stage.modules() if isinstance(each, SelfAttention)] for stage in backbone.stages]
    assert heads == [[3] * 2, [6] * 2, [12] * 6, [24] * 2]
    assert not any(isinstance(each, Windowed) for each in backbone.stages[-1])
    assert (backbone.layout.n_local, backbone.layout.width) == (80, 768)


def test_too_many_stages_are_refused():
    with pytest.raises(InputError, match="allow 2 stages; got 3"):
        MultiscaleSiT(gs.Cortex(3), 1, depth=[1, 1, 1])

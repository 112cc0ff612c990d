"""The spiral, spherical and graph backbones, and the adapter for torch-geometric."""

import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial import KDTree
from torch_geometric import nn as geometric

import geosurf as gs
from geosurf.backbones.base import BACKBONES
from geosurf.backbones.pyg import PygBackbone

ON_ANY_MESH = ["spiral", "gcn", "chebnet", "monet", "pyg"]
NAMES = [*ON_ANY_MESH, "spherical"]
RING = trimesh.creation.torus(3, 1, major_sections=24, minor_sections=12)
TORN = gs.Mesh(RING.vertices, RING.faces[np.random.default_rng(0).random(len(RING.faces)) < 0.9])


def backbone(name, surface, channels=(4, 6), **options):
    torch.manual_seed(0)
    return BACKBONES.get(name)(surface, 2, channels=channels, **options).eval()


@pytest.mark.parametrize(
    ("name", "tokens", "width", "weights"),
    [
        ("spiral", 84, 64, 9 * (32 + 2 * 32 * 32 + 32 * 64) + 160),
        ("gcn", 84, 256, 32 + 32 * 64 + 64 * 128 + 128 * 256 + 480),
        ("spherical", 84, 512, 7 * (32 + 32 * 32 + sum(6 * n * n for n in (32, 64, 128, 256))) + 4 * 992),
    ],
)
def test_the_defaults_are_the_published_sizes(name, tokens, width, weights):
    built = BACKBONES.get(name)(gs.Cortex(5), 1)
    assert (built.layout.n_local, built.layout.width) == (tokens, width)
    assert sum(each.numel() for each in built.parameters()) == weights


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("order", [0, 2])
def test_stages_end_where_the_mesh_does(name, order):
    built = backbone(name, gs.Cortex(order), channels=[3, 4, 5, 6, 7])
    with torch.autocast("cpu", torch.bfloat16):
        tokens = built(torch.randn(2, gs.Cortex(order).n_vertices, 2)).local
    assert tokens.shape == (2, 24, 3 + order) == (2, built.layout.n_local, built.layout.width)


@pytest.mark.parametrize("name", NAMES)
def test_without_bias_nothing_is_added(name):
    built = backbone(name, gs.Cortex(2), bias=False).train()
    optimizer = torch.optim.SGD(built.parameters(), lr=0.01)
    built(torch.randn(2, 324, 2) + 1).local.mean().backward()
    optimizer.step()
    assert not built.eval()(torch.zeros(1, 324, 2)).local.any()


def test_a_token_stands_for_the_vertices_nearest_to_it():
    cortex = gs.Cortex(4)
    left, right = np.split(backbone("gcn", cortex, channels=[2, 2, 2]).layout.vertices, 2)
    np.testing.assert_array_equal(right, np.where(left < 0, -1, left + 2562))
    nearest = KDTree(gs.Icosphere(1).vertices).query(cortex.part.vertices)[1]
    assert (left[nearest] == np.arange(2562)[:, None]).any(axis=1).mean() > 0.97
    assert (left >= 0).sum() < 1.25 * 2562


@pytest.mark.parametrize(("name", "surface"), [("spiral", TORN), ("chebnet", TORN), ("spherical", gs.Cortex(3))])
def test_the_field_is_what_a_token_depends_on(name, surface):
    built = backbone(name, surface, channels=[16, 16])
    x = torch.randn(4, surface.n_vertices, 2, requires_grad=True)
    (gradient,) = torch.autograd.grad(built(x).local[:, -1].sum(), x)
    assert set(np.flatnonzero(gradient.abs().sum(dim=(0, 2)))) == set(built.layout.field[-1]) - {-1}


@pytest.mark.parametrize("name", ON_ANY_MESH)
def test_on_a_mesh_with_holes(name):
    gs.check_backbone(name, TORN)
    assert backbone(name, TORN).layout.shares.sum(axis=0).all()


@pytest.mark.parametrize("channels", [[], [8, 0], 8, "8,8"])
def test_bad_channels_are_refused(channels):
    with pytest.raises(gs.InputError, match="channels lists"):
        backbone("spiral", TORN, channels)


def test_the_adapter_with_gcn_is_our_gcn():
    adapted, ours = backbone("pyg", gs.Cortex(2), conv="GCNConv"), backbone("gcn", gs.Cortex(2))
    for theirs, own in zip(adapted.layers[::3], ours.layers[::3], strict=True):
        own.weight = theirs.conv.lin.weight
    x = torch.randn(3, 324, 2)
    torch.testing.assert_close(adapted(x).local, ours(x).local)


class OwnMaxConv(geometric.SAGEConv):
    def __init__(self, in_channels, out_channels):
        super().__init__(in_channels, out_channels, aggr="max")


@pytest.mark.parametrize(
    ("conv", "options"),
    [
        ("GATConv", {"heads": 2, "edge_dim": 3}),
        ("GINConv", {}),
        ("GMMConv", {"dim": 3, "kernel_size": 2}),
        ("PointTransformerConv", {}),
        ("MFConv", {}),
        ("OwnMaxConv", {}),
    ],
)
def test_the_adapter_trains_saves_and_loads(conv, options, tmp_path):
    maps = np.random.default_rng(0).normal(size=(8, TORN.n_vertices, 2))
    options = {"conv": conv, "conv_options": options, "channels": [4, 4]}
    clf = gs.SurfaceClassifier(backbone="pyg", options=options, surface=TORN, precision="bf16", progress=False)
    clf.set_params(max_epochs=1, validation_fraction=0).fit(maps, np.arange(8) % 2).save(tmp_path / "run")
    np.testing.assert_array_equal(gs.load(tmp_path / "run").predict_proba(maps), clf.predict_proba(maps))


def test_a_subclass_builds_any_other_convolution():
    class EdgeConditioned(PygBackbone):
        def convolution(self, in_channels, out_channels):
            return geometric.NNConv(in_channels, out_channels, torch.nn.Linear(3, in_channels * out_channels))

    built = EdgeConditioned(gs.Icosphere(2), 2, channels=[4, 4])
    assert built(torch.randn(3, 162, 2)).local.shape == (3, 12, 4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"conv": "os.system"}, "no convolution named"),
        ({"conv": geometric.GATConv}, "class's name"),
        ({"conv": "ChebConv"}, "'K'.*conv_options"),
        ({"conv": "GCNConv", "conv_options": {"cached": True}}, "cached=True"),
        ({"conv": "PointTransformerConv", "bias": False}, "additive terms"),
    ],
)
def test_the_adapter_names_mistakes(options, message):
    with pytest.raises(gs.InputError, match=message):
        backbone("pyg", TORN, **options)

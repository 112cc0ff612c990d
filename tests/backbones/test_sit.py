import numpy as np
import pytest
import torch
from vit_pytorch import ViT

import geosurf as gs
from geosurf.backbones.sit import SiT
from geosurf.errors import InputError


def twin(sit, in_channels):
    """The same network on vit-pytorch, with the same weights, reading patches [B, C, N, M] as an image."""
    count, size = sit.layout.vertices.shape
    shape = {"dim": 24, "depth": 2, "heads": 3, "dim_head": 8, "mlp_dim": 96, "num_classes": 0}
    peer = ViT(image_size=(count, size), patch_size=(1, size), channels=in_channels, **shape)
    peer.to_patch_embedding = torch.nn.Sequential(peer.to_patch_embedding[0], sit.embedding.linear)
    peer.cls_token.data = sit.class_token.data[0]
    peer.pos_embedding.data = torch.cat([torch.zeros(1, 24), sit.positions.vectors.data])
    peer.transformer.norm = sit.norm
    for (attention, mlp), block in zip(peer.transformer.layers, sit.blocks, strict=True):
        attention.norm, ours, _ = block.attention
        attention.to_qkv, attention.to_out[0] = ours.qkv, ours.out
        mlp.net[0], mlp.net[1], mlp.net[4] = block.mlp[0], block.mlp[1], block.mlp[4]
    return peer


@pytest.mark.parametrize("training", [True, False])
def test_outputs_and_gradients_equal_vit_pytorch(training):
    torch.manual_seed(0)
    cortex = gs.Cortex(3)
    sit = SiT(cortex, 2, width=24, depth=2, heads=3, grid=1).train(training)
    for parameter in sit.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    x = torch.randn(3, cortex.n_vertices, 2, requires_grad=True)
    tokens = sit(x)
    ours = torch.cat([tokens.whole, tokens.local], dim=1)
    theirs = twin(sit, 2)(x.mT[:, :, cortex.patches(1)])
    torch.testing.assert_close(ours, theirs)
    inputs, pull = [x, *sit.embedding.parameters(), *sit.blocks.parameters()], torch.randn_like(ours)
    gradients = [torch.autograd.grad(outputs, inputs, pull) for outputs in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=2e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("surface", "patches"),
    [(gs.Cortex(6), (640, 153)), (gs.Cortex(5), (160, 153)), (gs.Icosphere(4), (20, 153)), (gs.Icosphere(2), (20, 15))],
)
def test_the_default_patches_cover_the_surface(surface, patches):
    layout = SiT(surface, 1, width=4, depth=1).layout
    assert layout.vertices.shape == patches
    assert len(np.unique(layout.vertices)) == surface.n_vertices


@pytest.mark.parametrize(
    ("options", "width", "heads"), [({}, 192, 3), ({"size": "small"}, 384, 6), ({"width": 20}, 20, 1)]
)
def test_sizes(options, width, heads):
    with torch.device("meta"):
        sit = SiT(gs.Icosphere(2), 1, **options)
    assert (sit.layout.width, sit.blocks[0].attention[1].heads, len(sit.blocks)) == (width, heads, 12)
    assert sit.blocks[0].mlp[1].out_features == 4 * width


@pytest.mark.parametrize("backbone", ["sit", "ms-sit"])
def test_without_bias_nothing_comes_from_nothing(backbone):
    net = gs.create_model(backbone, surface=gs.Icosphere(3), in_channels=1, num_classes=2, width=8, depth=2, bias=False)
    for parameter in net.parameters():
        torch.nn.init.normal_(parameter)
    assert not net(torch.zeros(1, 642, 1)).any()
    assert net(torch.randn(1, 642, 1)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": "base"}, "tiny and small"),
        ({"width": 10, "heads": 3}, "multiple of the number of heads"),
        ({"grid": 3}, "grid from 0 to 2"),
        ({"depth": 0}, "depth of at least 1"),
        ({"dropout": 1}, "dropout"),
    ],
)
def test_impossible_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        SiT(gs.Icosphere(2), 1, **options)


def test_patches_of_unequal_size_are_read_whole_and_embed_a_constant_alike():
    surface = gs.Cortex(3).piece("lh")
    sit = SiT(surface, 1, width=8, depth=1)
    for own, read in zip(sit.layout.vertices, sit.embedding.patches.numpy(), strict=True):
        assert set(own) - {-1} == set(read)
    assert sit.embedding(torch.ones(1, surface.n_vertices, 1)).std(dim=1).max() < 1e-6

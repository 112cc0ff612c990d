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


def small(model="sit", **options):
    torch.manual_seed(0)
    shape = {"surface": gs.Cortex(3), "in_channels": 1, "num_classes": 2, "width": 24, "depth": 2, "grid": 2}
    shape["heads"] = 3
    return gs.create_model(model, **shape, **options).double(), torch.randn(2, 1284, 1, dtype=torch.float64)


def lengths_seen(net, x):
    """How many tokens each block's MLP takes."""
    seen = []
    for block in net.backbone.blocks:
        block.mlp.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].shape[1]))
    net(x)
    return seen


@pytest.mark.parametrize("training", [True, False])
def test_the_last_block_works_for_the_class_token_alone_with_the_same_result(training):
    net, x = small(skip_wall=False)
    results = net.train(training)(x), net.decode(net.encode(x))
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(each.sin().sum(), list(net.parameters())) for each in results))
    assert net.encode(x).local.shape[1] == 640
    assert lengths_seen(net, x) == [641, 1]
    assert lengths_seen(*small(skip_wall=False, pool="mean")) == [641, 641]


def test_skipping_the_wall_is_vit_pytorch_on_the_other_patches():
    cortex = gs.Cortex(3)
    sit, x = SiT(cortex, 1, width=24, depth=2, heads=3, grid=2, skip_wall=True), torch.randn(2, 1284, 1)
    inside, peer = cortex.mask[cortex.patches(2)].any(axis=1), twin(sit, 1)
    assert 20 < (~inside).sum() < 64
    patches = peer.to_patch_embedding(x.mT[:, :, cortex.patches(2)]) + sit.positions.vectors
    wanted = peer.transformer(torch.cat([sit.class_token.expand(2, -1, -1), patches[:, inside]], dim=1))
    local, whole = sit(x)
    torch.testing.assert_close(torch.cat([whole, local[:, inside]], dim=1), wanted)
    assert not local[:, ~inside].any()


@pytest.mark.parametrize("model", ["sit", "xsit"])
def test_without_the_wall_it_is_explained_exported_and_batched(model):
    net, x = small(model, bias=False)
    assert net.eval().backbone.attended is not None
    total = net(x)[:, 1].detach() if model == "sit" else gs.attribute(net, x, "evidence", target=1).maps.sum(axis=1)
    np.testing.assert_allclose(gs.attribute(net, x, "lrp", target=1).maps.sum(axis=1), total, rtol=1e-4, atol=1e-6)
    rolled = gs.attribute(net, x, "rollout", target=1).maps
    assert not rolled[:, ~net.surface.mask].any() and (rolled[:, net.surface.mask] > 0).mean() > 0.9
    torch.testing.assert_close(torch.export.export(net, (x,)).module()(x), net(x))
    torch.testing.assert_close(torch.vmap(net)(x[:, None])[:, 0], net(x))


def test_patches_are_dropped_only_in_training_and_for_each_scan_anew():
    net, x = small(skip_wall=False, patch_dropout=0.25)
    assert lengths_seen(net.train(), x) == [481, 1]
    assert not torch.allclose(*net(x[:1].expand(2, -1, -1)))
    torch.testing.assert_close(net.eval()(x), small(skip_wall=False)[0].eval()(x))


@pytest.mark.parametrize("skip_wall", [True, False])
def test_the_patches_that_are_kept_come_back_to_their_own_places(skip_wall):
    net, x = small("xsit", skip_wall=skip_wall, patch_dropout=0.75)
    sit, peer = net.backbone.train(), twin(net.backbone, 1)
    local = sit(x).local
    kept = local.any(dim=2)
    assert kept.sum(dim=1).tolist() == [round((sit.layout.on_surface.sum() if skip_wall else 640) / 4)] * 2
    assert not torch.equal(*kept)
    patches = peer.to_patch_embedding(x.mT[:, :, sit.layout.vertices]) + sit.positions.vectors
    for scan in range(2):
        wanted = peer.transformer(torch.cat([sit.class_token, patches[scan, kept[scan]][None]], dim=1))
        torch.testing.assert_close(local[scan, kept[scan]], wanted[0, 1:])


@pytest.mark.parametrize(("model", "options"), [("xsit", {}), ("sit", {"pool": "flatten"}), ("sit", {"pool": "mean"})])
def test_on_average_a_head_gives_the_same_without_the_dropped_patches(model, options):
    net, x = small(model, patch_dropout=0.75, **options)
    with torch.no_grad():
        for each in [*net.head.parameters(), *([net.head.centre] if options == {"pool": "flatten"} else [])]:
            each.uniform_(0, 0.1)
        tokens = net.eval().encode(x[:1]).local + 1
        wanted = net.head(gs.Tokens(tokens))[0]
        found = net.head.train()(gs.Tokens(tokens * (torch.rand(500, 640, 1) < 0.25)))
    assert found.std(dim=0).min() > 0
    torch.testing.assert_close(found.mean(dim=0), wanted, rtol=0.02, atol=0)


def test_other_heads_get_every_patch():
    net, x = small("sit-net", skip_wall=False, patch_dropout=0.75)
    assert lengths_seen(net.train(), x) == [641, 641]


def test_a_model_stored_without_the_options_keeps_its_function_also_as_a_start():
    cohort = gs.simulate({"CN": 6, "AD": 6}, order=3).cohort
    options = {"width": 8, "depth": 1, "grid": 2, "skip_wall": False}
    old = gs.SurfaceClassifier("sit", options=options, max_epochs=1, progress=False).fit(cohort, "diagnosis")
    del old.trained_.net.architecture.backbone_options["skip_wall"]
    assert gs.SurfaceModel(old.trained_.net.architecture, cohort.surface).backbone.attended is None
    new = gs.SurfaceClassifier("sit", init=old, freeze=True, max_epochs=1, progress=False).fit(cohort, "diagnosis")
    assert new.trained_.net.backbone.attended is None

"""The heads that answer at every vertex, after every backbone."""

import numpy as np
import pytest
import torch

import geosurf as gs
from geosurf.backbones.base import BACKBONES
from geosurf.heads.ms_sit import _onto_vertices
from geosurf.nn.isotropic import IsotropicConv
from geosurf.nn.tokens import StagedTokens

SMALL = {"width": 16, "depth": 1, "channels": [4, 8]}
GLOBE = gs.Icosphere(3)
BOWL = gs.Mesh(GLOBE.vertices * [1, 2, 3], GLOBE.faces[GLOBE.vertices[GLOBE.faces, 2].mean(axis=1) < 0.5])
SURFACES = {"cortex": gs.Cortex(3), "pieces": gs.join_surfaces({"bowl": BOWL, "ball": gs.Icosphere(2)})}
HEADS = ["unet", "ms-sit"]


@pytest.mark.parametrize("head", HEADS)
def test_a_head_keeps_its_contract(head):
    gs.check_head(head, place=True)


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize(
    ("backbone", "surface"),
    [(name, kind) for name in gs.list_backbones() for kind in SURFACES if (name, kind) != ("spherical", "pieces")],
)
def test_every_stage_of_every_backbone_reaches_the_vertices(backbone, surface, head):
    torch.manual_seed(0)
    surface, options = SURFACES[surface], {name: SMALL[name] for name in SMALL.keys() & BACKBONES.options(backbone)}
    net = gs.create_model(backbone=backbone, head=head, surface=surface, in_channels=2, num_classes=3, **options).eval()
    with torch.no_grad():
        tokens = net.encode(torch.randn(2, surface.n_vertices, 2))
        outputs = net.decode(tokens)
        assert outputs.shape == (2, surface.n_vertices, 3)
        for gone in (tokens.local, *tokens.stages):
            without = tokens.map(lambda each, gone=gone: 0 * each if each is gone else each)
            assert isinstance(without, StagedTokens)
            assert (net.decode(without) - outputs).abs().max() > 1e-7


def test_a_patch_answers_for_its_own_vertices():
    patches = SURFACES["pieces"].patches(1)
    tokens = torch.zeros(1, len(patches), 4)
    tokens[0, 7] = torch.arange(4.0)
    answered = _onto_vertices(patches, 4, SURFACES["pieces"].n_vertices)(tokens)[0].any(dim=1)
    assert set(np.flatnonzero(answered)) == set(patches[7]) - {-1}


def test_the_isotropic_convolution_is_its_equation():
    conv, x = IsotropicConv(GLOBE, 1, 1), torch.randn(1, GLOBE.n_vertices, 1)
    (own, contrast), ring = conv.weight[0], torch.tensor(GLOBE.rings[100])
    torch.testing.assert_close(conv(x)[0, 100], own * x[0, 100] + 2 * contrast * (x[0, ring].mean() - x[0, 100]))

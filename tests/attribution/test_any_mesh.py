import numpy as np
import pytest
import torch

import geosurf as gs
from geosurf.attribution import list_methods

BALL = gs.Icosphere(2)
BOWL = gs.Mesh(BALL.vertices * [1, 2, 3], BALL.faces[BALL.vertices[BALL.faces, 2].mean(axis=1) < 0.5])
PIECES = gs.join_surfaces({"bowl": BOWL, "ball": BALL.replace(mask=BALL.vertices[:, 0] < 0.8)})


@pytest.mark.parametrize("method", list_methods())
def test_every_method_explains_a_transformer_on_an_open_mesh_in_pieces(method):
    torch.manual_seed(0)
    net = gs.create_model("xsit", surface=PIECES, in_channels=2, num_classes=2, width=8, depth=1).eval()
    maps = gs.attribute(net, torch.randn(1, PIECES.n_vertices, 2), method).maps
    assert np.isfinite(maps).all()
    assert all(maps[:, run].any() for run in PIECES.pieces.values())
    assert not maps[:, ~PIECES.mask].any()


def test_relevance_is_conserved_through_first_pooling_and_a_damped_head():
    torch.manual_seed(0)
    options = {"channels": [64], "coarsen": 1, "damped": True, "bias": False}
    net = gs.create_model("gcn", surface=gs.Cortex(3), in_channels=1, num_classes=2, **options).eval()
    torch.nn.init.normal_(net.head.linear.weight)
    assert net.head.gain < 0.5
    explanation = gs.attribute(net, x := torch.randn(2, 1284, 1), "lrp-epsilon")
    np.testing.assert_allclose(explanation.maps.sum(axis=1), net(x)[:, 1].detach(), rtol=0.02)

"""The earlier stages that a backbone offers to heads that answer at every vertex."""

import numpy as np
import pytest
import torch

import geosurf as gs
from geosurf.backbones.base import BACKBONES
from geosurf.nn.tokens import StagedTokens

CORTEX = gs.Cortex(4)
SMALL = {"width": 16, "depth": 1, "channels": [4, 6, 8]}


@pytest.mark.parametrize("name", gs.list_backbones())
def test_a_change_shows_most_in_the_tokens_that_stand_for_its_place(name):
    torch.manual_seed(0)
    options = {option: value for option, value in SMALL.items() if option in BACKBONES.options(name)}
    backbone = BACKBONES.get(name)(CORTEX, 2, **options).eval()
    place = CORTEX.mask & (CORTEX.vertices[:, 2] > 0.9) & (np.arange(CORTEX.n_vertices) >= CORTEX.n_vertices // 2)
    x = torch.zeros(2, CORTEX.n_vertices, 2)
    x[1, place] = torch.randn(place.sum(), 2)
    with torch.no_grad():
        tokens = backbone.forward_stages(x)
        torch.testing.assert_close(tokens.local, backbone(x).local)
    layouts = backbone.stage_layouts()
    assert layouts
    assert [each.n_local for each in layouts] == sorted((each.n_local for each in layouts), reverse=True)
    for stage, layout in zip(tokens.stages, layouts, strict=True):
        assert stage.shape == (2, layout.n_local, layout.width)
        vertices = layout.vertices[(stage[1] - stage[0]).norm(dim=1).argmax()]
        assert place[vertices[vertices >= 0]].any()


def test_staged_tokens_unpack_as_plain_ones_and_keep_their_stages():
    tokens = StagedTokens(torch.ones(1, 2, 3), None, [torch.ones(1, 8, 3)])
    local, whole = doubled = tokens.map(lambda each: 2 * each)
    assert whole is None
    assert (local.sum(), doubled.stages[0].sum()) == (12, 48)
    assert gs.Tokens(local).stages == ()

import pytest
import torch

import geosurf as gs
from geosurf.backbones.base import BACKBONES
from geosurf.heads.base import HEADS


@pytest.fixture
def small():
    """A seeded, untrained network on Cortex(2), and three scans for it."""

    def build(backbone="spiral", head="linear", classes=2, bias=True, **options):
        torch.manual_seed(0)
        known = {**BACKBONES.options(backbone), **HEADS.options(head)}
        sizes = {"width": 8, "depth": 2, "channels": [4, 4], "bias": bias}
        options = {name: value for name, value in sizes.items() if name in known} | options
        net = gs.create_model(
            backbone=backbone, head=head, surface=gs.Cortex(2), in_channels=2, num_classes=classes, **options
        )
        # Layers that start at zero or at the identity would hide mistakes.
        with torch.no_grad():
            for weights in net.parameters():
                weights += 0.1 * torch.randn_like(weights)
            for name, buffer in net.named_buffers():
                if name.endswith("running_var") or (name.endswith("running_mean") and bias):
                    buffer += torch.rand_like(buffer)
        return net.eval(), torch.randn(3, net.surface.n_vertices, 2)

    return build

import pytest
import torch

import geosurf as gs


def test_batch_norm_standardises_each_channel():
    x = torch.randn(4, 50, 3, generator=torch.Generator().manual_seed(0)) * torch.tensor([1, 5, 9]) + 2
    wanted = (x - x.mean(dim=(0, 1))) / x.std(dim=(0, 1), correction=0)
    torch.testing.assert_close(gs.nn.VertexBatchNorm(3)(x), wanted, atol=1e-4, rtol=0)


def test_batch_norm_without_bias_only_scales():
    norm, x = gs.nn.VertexBatchNorm(3, bias=False), torch.arange(24.0).view(2, 4, 3)
    for _ in range(100):
        trained = norm(x)
    torch.testing.assert_close(trained, x / x.square().mean(dim=(0, 1)).sqrt())
    torch.testing.assert_close(norm.eval()(x), trained)


def test_the_unet_learns_a_label_for_every_vertex():
    torch.manual_seed(0)
    cortex = gs.Cortex(2)
    net = gs.nn.SphericalUNet(cortex, 1, 2, channels=[8, 8, 8, 8])
    optimizer = torch.optim.Adam(net.parameters(), lr=0.02)

    def noisy_halves():
        """Which side of a random plane a vertex is on, in noise that leaves 69% to be got from the vertex alone."""
        labels = torch.randn(8, 3) @ torch.tensor(cortex.vertices).float().T > 0
        return (labels + torch.randn(labels.shape))[..., None], labels.long()

    for _ in range(40):
        x, labels = noisy_halves()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(net(x).mT, labels).backward()
        optimizer.step()
    x, labels = noisy_halves()
    assert (net.eval()(x).argmax(dim=2) == labels).float().mean() > 0.85
    assert all(parameter.grad.any() for parameter in net.parameters())


@pytest.mark.parametrize("name", gs.nn.__all__)
def test_every_public_layer_is_there(name):
    assert getattr(gs.nn, name).__name__ == name

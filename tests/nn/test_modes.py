import numpy as np
import torch
from sklearn.decomposition import PCA

from geosurf.nn.modes import Residuals, WithResiduals


def scans(count=90):
    torch.manual_seed(0)
    x = torch.randn(count, 200, 2) + torch.einsum("smc,mvc->svc", torch.randn(count, 2, 2), torch.randn(2, 200, 2))
    return x - x.mean(dim=0)


def test_the_residuals_are_scikit_learns_for_each_channel():
    x, layer = scans(), Residuals(200, 2, 2)
    layer.learn(x.split(7))
    found = layer(x)
    for channel in range(2):
        pca = PCA(2, svd_solver="full").fit(maps := x[..., channel].numpy())
        np.testing.assert_allclose(found[..., channel], maps - pca.inverse_transform(pca.transform(maps)), atol=1e-3)


def test_a_large_cohort_is_sampled(monkeypatch):
    monkeypatch.setattr("geosurf.nn.modes._MOST_VALUES", 100 * 400)
    x, layer = scans(500), Residuals(200, 2, 2)
    layer.learn(x.split(7))
    assert 0.95 < layer(x).std() < 1.1


def test_a_mode_that_is_one_persons_map_is_not_kept():
    x, layer = scans(), Residuals(200, 2, 3)
    x[5] = 100 * torch.randn(200, 2)
    layer.learn([x])
    assert layer.modes.any(dim=2).tolist() == [[False, True, True]] * 2
    assert (layer.modes[0] @ x[5, :, 0]).abs().max() < 0.05 * x[5, :, 0].norm()


def test_a_scan_that_is_noisier_all_over_has_the_same_scaled_residuals():
    x, layer = scans(), WithResiduals(200, 2, 2)
    layer.residuals.learn([x])
    assert torch.equal(layer(x)[..., :2], x)
    torch.testing.assert_close(layer(2 * x)[..., 2:], layer(x)[..., 2:], rtol=0.03, atol=1e-5)

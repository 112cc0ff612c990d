import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

import geosurf as gs
from geosurf.attribution.lrp import propagation
from geosurf.backbones.diffusionnet import DiffusionNet, GradientProducts
from geosurf.nn import spectral

PUBLISHED = runpy.run_path(Path(__file__).parents[2] / "benchmarks" / "published_diffusionnet.py")["DiffusionNet"]


def at_vertices(net, x):
    return net.forward_stages(x).stages[0]


@pytest.mark.parametrize(("order", "width", "modes"), [(2, 6, 10), (3, 64, 48)], ids=["plain products", "fast ones"])
def test_outputs_and_gradients_are_those_of_the_published_form(order, width, modes):
    torch.manual_seed(0)
    cortex = gs.Cortex(order)
    ours, peer = DiffusionNet(cortex, 2, width, 2, modes), PUBLISHED(cortex, 2, width, 2, modes)
    peer.first = ours.first
    for own, theirs in zip(ours.blocks, peer.blocks, strict=True):
        theirs.times.data, theirs.real, theirs.imaginary = own.log_times.data.exp(), *own.products.children()
        theirs.mlp[0].weight.data = torch.cat([own.of_input.weight, own.of_diffused.weight, own.of_products.weight], 1)
        theirs.mlp[0].bias, theirs.mlp[2], theirs.mlp[4] = own.of_input.bias, own.mlp[2], own.mlp[5]
    x = (10 * torch.randn(3, cortex.n_vertices, 2)).requires_grad_()
    found, wanted = at_vertices(ours, x), peer(x)[:, cortex.mask]
    torch.testing.assert_close(found, wanted, atol=1e-4, rtol=1e-4)
    inputs = x, ours.blocks[0].products.imaginary.weight
    for a, b in zip(*(torch.autograd.grad(each.square().sum(), inputs) for each in (found, wanted)), strict=True):
        assert (a - b).norm() < 2e-3 * b.norm()


@pytest.mark.parametrize("modes", [9, 11])
def test_numbering_pose_and_unit_of_a_sphere_do_not_matter(modes):
    """They change the eigenvectors and the tangents, and 11 modes would take two of three with one eigenvalue."""
    sphere, order = gs.Icosphere(2), np.random.default_rng(0).permutation(162)
    other = gs.Mesh(40 * sphere.vertices[order][:, [1, 2, 0]], order.argsort()[sphere.faces])
    x, results = 10 * torch.randn(2, 162, 1), []
    for mesh, maps in ((sphere, x), (other, x[:, order])):
        torch.manual_seed(0)
        results.append(at_vertices(DiffusionNet(mesh, 1, 8, 2, modes), maps))
    torch.testing.assert_close(results[0][:, order], results[1], atol=1e-4, rtol=1e-4)


def test_a_stored_model_does_not_depend_on_the_eigensolver(tmp_path, monkeypatch):
    maps, y = np.random.default_rng(0).normal(size=(12, 324, 1)), np.arange(12) % 2
    clf = gs.SurfaceClassifier("diffusionnet", surface=gs.Cortex(2), max_epochs=2, progress=False).fit(maps, y)
    clf.save(tmp_path / "run")
    with monkeypatch.context() as patched:
        patched.setattr(spectral, "_tables", lambda *job: pytest.fail("Loading solved the eigenproblem."))
        np.testing.assert_array_equal(gs.load(tmp_path / "run").predict_proba(maps), clf.predict_proba(maps))
    assert DiffusionNet(gs.Cortex(2), 1, 4, 1).spectra[0].basis.isfinite().all()


def test_relevance_of_a_product_goes_half_to_each_factor():
    spectrum, products = spectral.Spectrum(gs.Icosphere(1), 4), GradientProducts(2).requires_grad_(False)
    # Channel 0 is then the inner product of both channels' gradients.
    products.real.weight[:], products.imaginary.weight[:] = torch.tensor([[0.0, 1.0], [0.0, 0.0]]), 0

    def forward(x):
        return products(x.transpose(0, 1), spectrum)[5]

    x = torch.randn(3, 4, 2, generator=torch.Generator().manual_seed(0))
    half = forward(x)[:, :1].expand(3, 2) / 2
    torch.testing.assert_close(propagation(products, forward, (4, 2), 0, None)(x).values.sum(dim=1), half)


@pytest.mark.parametrize("coarsen", [1, 9])
def test_pooled_pieces_stay_apart_even_if_one_is_a_single_triangle(coarsen):
    speck = gs.Mesh([[5, 0, 0], [6, 0, 0], [5, 1, 0]], [[0, 1, 2]])
    for surface in (gs.Cortex(3), gs.join_surfaces({"ball": gs.Icosphere(2), "speck": speck})):
        gs.check_backbone("diffusionnet", surface, width=4, depth=1, modes=8, coarsen=coarsen)
        net, first = DiffusionNet(surface, 1, 4, 1, 8, coarsen), next(iter(surface.pieces.values()))
        x = torch.zeros(2, surface.n_vertices, 1)
        x[1, first] = torch.randn(first.stop, 1)
        change, inside = net(x).local.diff(dim=0)[0].abs().sum(dim=1), net.layout.vertices[:, 0] < first.stop
        assert change[inside].any() and not change[~inside].any()


def test_a_bad_size_is_named():
    with pytest.raises(gs.InputError, match="modes of at least 1"):
        DiffusionNet(gs.Cortex(2), 1, modes=0)

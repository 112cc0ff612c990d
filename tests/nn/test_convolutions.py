"""Every fast layer against a plain reference, in outputs and gradients."""

import copy

import numpy as np
import pytest
import torch
import trimesh
from torch.nn import functional
from torch_geometric import nn as geometric
from torch_geometric.data import Batch
from torch_geometric.transforms import Cartesian

import geosurf as gs
from geosurf.nn import stencil
from geosurf.nn.elu import Elu
from geosurf.nn.spherical import one_ring

GLOBE = trimesh.creation.uv_sphere(count=(6, 6))
BOWL = gs.Mesh(GLOBE.vertices * [1, 2, 3], GLOBE.faces[GLOBE.triangles_center[:, 2] < 0.5])
"""An open boundary, a pole of high valence, and vertices in no face."""
CORTEX = gs.Cortex(2)
CONVOLUTIONS = ["SpiralConv", "OneRingConv", "UpConv", "GCNConv", "ChebConv", "MoNetConv"]


@pytest.fixture(params=[BOWL, CORTEX], ids=["bowl", "cortex"])
def mesh(request):
    return request.param


@pytest.fixture(params=[50, 400], autouse=True)
def tile_rows(request, monkeypatch):
    """Tiles smaller than one map, and tiles of several maps with a smaller one left over."""
    torch.manual_seed(0)
    monkeypatch.setattr(stencil, "_TILE_VALUES", 0)
    monkeypatch.setattr(stencil, "_FEWEST_ROWS", request.param)
    if request.param == 50:  # results in NumPy's memory, as large ones are
        monkeypatch.setattr(stencil, "_MAPPED_BYTES", 1)


def built(name, mesh, out=4, **options):
    layer = getattr(gs.nn, name)(mesh, 3, out, **options).double()
    torch.nn.init.normal_(layer.bias)
    return layer


def maps_for(layer):
    return torch.randn(5, layer.n_parts * layer.stencil.n_sources, 3, dtype=torch.float64)


def assert_matches(layer, reference, tolerance=1e-10):
    """Also as a first layer, whose input needs no gradient and whose weights get theirs another way."""
    for x in (maps_for(layer), maps_for(layer).requires_grad_()):
        ours, theirs = layer(x), reference(x)
        torch.testing.assert_close(ours, theirs, rtol=tolerance, atol=tolerance)
        if inputs := [each for each in (x, *layer.parameters()) if each.requires_grad]:
            above = torch.randn_like(ours)
            gradients = (torch.autograd.grad(y, inputs, above) for y in (ours, theirs))
            torch.testing.assert_close(*gradients, rtol=tolerance, atol=tolerance)


def through_pyg(conv, mesh, parameters):
    """torch-geometric's layer as a function of the maps, run with our ``parameters`` under its names."""
    graph = Batch.from_data_list([Cartesian()(mesh.to_pyg())] * 5)
    extra = [graph.edge_attr.double()] if isinstance(conv, geometric.GMMConv) else []

    def run(x):
        y = torch.func.functional_call(conv, parameters(), (x.flatten(0, 1), graph.edge_index, *extra), strict=True)
        return y.unflatten(0, x.shape[:2])

    return run


@pytest.mark.parametrize(("length", "dilation"), [(1, 1), (9, 1), (12, 2)])
def test_spiral(mesh, length, dilation):
    layer, table = built("SpiralConv", mesh, length=length, dilation=dilation), mesh.spirals(length, dilation)
    assert_matches(layer, lambda x: functional.linear(x[:, table].flatten(2), layer.weight, layer.bias))


def test_one_ring():
    layer = built("OneRingConv", CORTEX)
    table = [[*ring[ring >= 0], vertex, vertex][:7] for vertex, ring in enumerate(CORTEX.rings)]
    assert_matches(layer, lambda x: functional.linear(x[:, np.array(table)].flatten(2), layer.weight, layer.bias))


def test_seven_slot_pooling():
    sphere = gs.Icosphere(2)
    assert_matches(gs.nn.MeshPool(sphere), lambda x: x[:, one_ring(sphere)[:42]].mean(dim=2))


def test_pooling_and_unpooling(mesh):
    assert_matches(gs.nn.MeshPool(mesh), lambda x: torch.tensor(mesh.pooling.down.toarray()) @ x)
    assert_matches(gs.nn.MeshUnpool(mesh), lambda x: torch.tensor(mesh.pooling.up.toarray()) @ x)


def test_up_convolution():
    sphere = gs.Icosphere(2)
    layer, table = built("UpConv", sphere), one_ring(sphere)

    def reference(x):
        written = torch.einsum("bvi,oki->bvko", x, layer.weight.unflatten(1, (7, 3)))
        slots = [[table[parent].tolist().index(new) for parent in pair] for new, pair in enumerate(sphere.parents, 42)]
        halves = written[:, torch.tensor(sphere.parents), torch.tensor(slots)]
        return torch.cat([written[:, :, 6], halves.mean(dim=2)], dim=1) + layer.bias

    assert_matches(layer, reference)


def test_gcn(mesh):
    layer = built("GCNConv", mesh)
    assert_matches(
        layer, through_pyg(geometric.GCNConv(3, 4), mesh, lambda: {"lin.weight": layer.weight, "bias": layer.bias})
    )


@pytest.mark.parametrize("terms", [1, 2, 4])
def test_chebyshev(mesh, terms):
    layer = built("ChebConv", mesh, terms=terms)

    def parameters():
        return {"bias": layer.bias} | {f"lins.{k}.weight": part for k, part in enumerate(layer.weight.split(3, dim=1))}

    assert_matches(layer, through_pyg(geometric.ChebConv(3, 4, terms), mesh, parameters))


def test_monet(mesh):
    layer = built("MoNetConv", mesh, kernels=2)

    def parameters():
        *kernels, root = layer.weight.split(3, dim=1)
        return {
            "g": torch.cat(kernels).T,
            "root.weight": root,
            "mu": layer.mu,
            "sigma": layer.sigma,
            "bias": layer.bias,
        }

    # Both libraries keep the edges' coordinates in fp32.
    assert_matches(layer, through_pyg(geometric.GMMConv(3, 4, dim=3, kernel_size=2), mesh, parameters), 1e-4)


@pytest.mark.parametrize("name", CONVOLUTIONS)
@pytest.mark.parametrize(("bf16", "tolerance"), [(False, 1e-5), (True, 3e-2)])
def test_lower_precision_follows_fp64(name, bf16, tolerance):
    exact = built(name, CORTEX)
    results, x = [], maps_for(exact)
    for layer, maps in [(exact, x), (copy.deepcopy(exact).float(), x.float())]:
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            y = layer(maps.requires_grad_())
        results.append([y, *torch.autograd.grad(y.square().sum(), [maps, *layer.parameters()])])
    assert y.dtype == (torch.bfloat16 if bf16 else torch.float32)
    for wanted, found in zip(*results, strict=True):
        assert (wanted - found).norm() < tolerance * wanted.norm()


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_a_layer_that_widens_much_has_the_gradients_of_finite_differences(name):
    layer = built(name, gs.Cortex(2), out=32)
    names, values = zip(*layer.named_parameters(), strict=True)

    def run(x, *given):
        return torch.func.functional_call(layer, dict(zip(names, given, strict=True)), x)

    assert torch.autograd.gradcheck(run, (maps_for(layer).requires_grad_(), *values), fast_mode=True)
    assert torch.autograd.gradcheck(layer.requires_grad_(False), maps_for(layer).requires_grad_(), fast_mode=True)


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_the_unsigned_form_differs_only_where_a_matrix_has_negative_entries(name):
    layer = built(name, CORTEX)
    plain, x = layer.unsigned(), maps_for(layer)
    assert torch.allclose(plain(x), layer(x), atol=1e-5) == (layer.stencil.value.min() >= 0)
    assert plain.stencil.value.min() >= 0


def test_any_layout_of_the_input_and_training_after_inference():
    layer = built("MoNetConv", CORTEX)
    x = maps_for(layer)
    with torch.inference_mode():
        wanted = layer(x)
        assert layer(x[:0]).shape == (0, 324, 4)
    y = layer(x.permute(2, 1, 0).contiguous().permute(2, 1, 0).requires_grad_())
    torch.testing.assert_close(y, wanted)
    y.relu_().sum().backward()
    assert layer.mu.grad.all()


def test_a_table_is_loaded_with_its_weights():
    saved, other = built("SpiralConv", CORTEX, dilation=2), built("SpiralConv", CORTEX)
    x = maps_for(saved)
    other(x)
    other.load_state_dict(saved.state_dict())
    assert other(x).equal(saved(x))


def test_elu_in_bf16_is_torchs():
    x = torch.linspace(-8, 3, 1001).bfloat16().requires_grad_()
    ours, theirs = Elu()(x.clone()), functional.elu(x)
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), x) for y in (ours, theirs)), atol=4e-3, rtol=0)


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: built("GCNConv", CORTEX)(torch.zeros(1, 162, 3)), r"324 vertices, 3 channels\]; got \[1, 162, 3\]"),
        (lambda: gs.nn.MeshPool(CORTEX)(torch.zeros(324, 3)), "subjects"),
        (lambda: built("GCNConv", CORTEX)(torch.zeros(1, 324, 3, dtype=int)), "floating-point"),
        (lambda: built("OneRingConv", BOWL), "spiral backbone"),
        (lambda: built("ChebConv", BOWL, terms=0), "terms is a whole number"),
        (lambda: gs.nn.MeshPool(gs.Icosphere(0)), "too small"),
        (lambda: gs.nn.GatherConv(CORTEX, np.full((162, 3), 162), 1, 1), "from 0 to 161"),
    ],
)
def test_mistakes_are_named(attempt, message):
    with pytest.raises(gs.InputError, match=message):
        attempt()

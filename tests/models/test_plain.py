"""Every preset under torch's own tools, which take the plain definitions, against an ordinary call's fast paths."""

import copy

import pytest
import torch
from torch.func import functional_call, grad, jvp, stack_module_state, vmap

import geosurf as gs
from geosurf.backbones.base import BACKBONES
from geosurf.models.presets import PRESETS

CORTEX = gs.Cortex(2)
SMALL = {"width": 8, "depth": 1, "channels": [4, 4]}
pytestmark = pytest.mark.filterwarnings("ignore:Inside torch.func", "ignore:There is a performance drop")


def built(name, seed=0):
    torch.manual_seed(seed)
    chosen = PRESETS[name]
    options = {key: value for key, value in SMALL.items() if key in BACKBONES.options(chosen.backbone)}
    task = "segmentation" if chosen.per_vertex else ""
    net = gs.create_model(name, surface=CORTEX, in_channels=2, num_classes=2, task=task, **options).double()
    with torch.no_grad():
        for each in net.parameters():  # some start at zero, and would hide the layers before them
            each.add_(0.1 * torch.randn_like(each))
    return net.eval()


@pytest.fixture(params=sorted(PRESETS))
def name(request):
    return request.param


def maps(count):
    return torch.randn(count, CORTEX.n_vertices, 2, dtype=torch.float64)


def score(outputs):
    return outputs[..., 1].sin().sum()


def gradient(net, x, **options):
    x = x if x.requires_grad else x.clone().requires_grad_()
    return torch.autograd.grad(score(net(x)), x, **options)[0]


def test_export_takes_any_batch_size(name):
    net = built(name)
    scans = torch.export.Dim("scans", max=2**31)
    program = torch.export.export(net, (maps(2),), dynamic_shapes=[{0: scans}]).module()
    for x in (maps(1), maps(5)):
        torch.testing.assert_close(program(x), net(x))


def test_compile_makes_one_graph_with_the_same_gradients(name):
    net, x = built(name), maps(2)
    torch.compiler.reset()
    compiled = torch.compile(net, fullgraph=True, backend="eager")
    torch.testing.assert_close(gradient(compiled, x), gradient(net, x))


def test_second_derivatives_are_differences_of_the_first(name):
    net, x, step = built(name), maps(2).requires_grad_(), 1e-7 * maps(2)
    first = gradient(net, x, create_graph=True)
    torch.testing.assert_close(first, gradient(net, x))
    (found,) = torch.autograd.grad(first, x, step)
    wanted = (gradient(net, x.detach() + step) - gradient(net, x.detach() - step)) / 2
    assert (found - wanted).norm() < 1e-3 * wanted.norm()


def test_a_gradient_penalty_trains(name):
    net = built(name).train()
    x = maps(2).requires_grad_()
    (gradient(net, x, create_graph=True).square().sum()).backward()
    found = [each.grad for each in net.parameters() if each.grad is not None] + [x.grad]
    assert all(each.isfinite().all() for each in found) and any(each.any() for each in found)


def test_vmap_gives_each_scans_outputs_and_gradients(name):
    net, x = built(name), maps(3)
    torch.testing.assert_close(vmap(net)(x[:, None])[:, 0], net(x))
    torch.testing.assert_close(vmap(grad(lambda scan: score(net(scan[None]))))(x), gradient(net, x))
    direction = maps(3)
    slope = jvp(lambda x: score(net(x)), (x,), (direction,))[1]
    torch.testing.assert_close(slope, (gradient(net, x) * direction).sum())


def test_each_scans_gradient_of_the_weights_in_training(name):
    net, x = built(name).train(), maps(2)
    weights = {key: value.detach() for key, value in net.named_parameters() if value.requires_grad}
    found = vmap(grad(lambda weights, scan: score(functional_call(net, weights, scan[None]))), (None, 0))(weights, x)
    if weights:
        score(net(x[1:])).backward()
    for key in weights:
        parameter = net.get_parameter(key)
        torch.testing.assert_close(found[key][1], 0 * parameter if parameter.grad is None else parameter.grad)


def test_an_ensemble_runs_in_one_call(name):
    nets, x = [built(name, seed) for seed in range(2)], maps(2)
    found = vmap(lambda *state: functional_call(copy.copy(nets[0]), state, x))(*stack_module_state(nets))
    torch.testing.assert_close(found, torch.stack([net(x) for net in nets]))


@pytest.mark.parametrize("name", ["sit", "sunet", "monet"])
@pytest.mark.parametrize("training", [False, True])
def test_vmap_over_something_else_and_over_the_backward_pass(name, training):
    net, x = built(name).train(training), maps(2).requires_grad_()
    outputs, directions = net(x), torch.randn(3, 2, 2, dtype=torch.float64)
    wanted = torch.stack([torch.autograd.grad(outputs, x, each, retain_graph=True)[0] for each in directions])
    torch.testing.assert_close(torch.autograd.grad(outputs, x, directions, is_grads_batched=True)[0], wanted)
    scaled = vmap(lambda factor: net(x) * factor)(directions)
    torch.testing.assert_close(torch.autograd.grad(scaled.sum(), x)[0], wanted.sum(dim=0))


@pytest.mark.parametrize("name", ["sit", "spiralnet"])
def test_second_derivatives_under_autocast_follow_those_in_fp32(name):
    net, x, found = built(name).float().train(), maps(2).float().requires_grad_(), []
    for lowered in (False, True):
        with torch.autocast("cpu", torch.bfloat16, enabled=lowered):
            outputs = net(x)
        (first,) = torch.autograd.grad(score(outputs), x, create_graph=True)
        found += torch.autograd.grad(first.square().sum(), x)
    assert (found[0] - found[1]).norm() < 0.2 * found[0].norm()


def test_batch_normalisation_says_when_it_cannot_learn():
    layer = gs.nn.VertexBatchNorm(2).double()
    with pytest.warns(UserWarning, match="running statistics"):
        vmap(layer)(maps(3)[:, None])
    assert not layer.running_mean.any()

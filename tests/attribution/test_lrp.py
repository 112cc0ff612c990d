import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from zennit import rules as zennit_rules
from zennit.attribution import Gradient
from zennit.canonizers import SequentialMergeBatchNorm
from zennit.composites import LayerMapComposite

import geosurf as gs
from geosurf.attribution import layers, register_rule, rules
from geosurf.attribution.lrp import propagation
from geosurf.backbones.base import BACKBONES
from geosurf.nn.convolution import MeshConv

BUILT_IN = [name for name in gs.list_backbones() if BACKBONES.get(name).__module__.startswith("geosurf.")]
CONVOLUTIONAL = ["spiral", "spherical", "gcn", "chebnet", "monet"]


@pytest.fixture(autouse=True)
def own_rules(monkeypatch):
    monkeypatch.setattr(layers, "_RULES", dict(layers._RULES))


class Function(nn.Module):
    """``function(x, *parts)`` as a layer."""

    def __init__(self, function, *parts):
        super().__init__()
        self.function, self.parts = function, nn.ModuleList(parts)

    def forward(self, x):
        return self.function(x, *self.parts)


def relevance(model, x, rule=None, target=0):
    model.eval().requires_grad_(False)
    return propagation(model, model, x.shape[1:], target, rule or rules.alpha_beta())(x)


def dense(*sizes):
    return nn.Linear(*sizes, bias=False)


def with_weight(layer, values):
    layer.weight.data = torch.tensor(values).view_as(layer.weight)
    return layer


@pytest.mark.parametrize("backbone", BUILT_IN)
def test_relevance_sums_to_the_output_without_biases(small, backbone):
    net, x = small(backbone, bias=False, classes=3)
    variants = [("lrp", {"alpha": 2}), ("lrp-gamma", {}), ("lrp-epsilon", {})] * (backbone in CONVOLUTIONAL)
    for method, options in [("lrp", {}), *variants]:
        found = gs.attribute(net, x, method, target=2, **options)
        np.testing.assert_allclose(found.maps.sum(axis=1), net(x)[:, 2].detach(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("head", ["psp", "psp-contrastive", "psp-ridge", "neural-tree", "sparse-linear"])
def test_relevance_through_an_interpretable_head_sums_to_its_evidence(small, head):
    net, x = small("sit", head, bias=False)
    found, own = gs.attribute(net, x, "lrp"), gs.attribute(net, x, "evidence")
    np.testing.assert_allclose(found.maps.sum(axis=1), own.maps.sum(axis=1), rtol=1e-4, atol=1e-5)
    assert np.abs(found.maps.sum(axis=1)).min() > 1e-4


@pytest.mark.parametrize("backbone", BUILT_IN)
def test_the_rewired_network_is_the_same_function(small, backbone):
    net, x = small(backbone)
    np.testing.assert_allclose(gs.attribute(net, x, "lrp").output, net(x)[:, 1].detach(), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (rules.alpha_beta(), [3, 4, 6]),
        (rules.alpha_beta(2, 1), [6, -3 + 4, 6]),
        (rules.gamma(1), [3 * 10 / 8, 3 * -2 / 8 + 4, 6]),
    ],
)
def test_a_convolution_worked_out_by_hand(rule, expected):
    # The filter (1, −1) on (5, 2, −3) has the contributions (5, −2) and (2, 3), so the outputs are 3 and 5. The dense
    # weights (1, 2) give them the relevance 3 and 10. Nothing opposes the second, which always splits as 4 and 6.
    conv, last = with_weight(nn.Conv1d(1, 1, 2, bias=False), [1.0, -1.0]), with_weight(dense(2, 1), [1.0, 2.0])
    found = relevance(nn.Sequential(conv, nn.ReLU(), nn.Flatten(), last), torch.tensor([[[5.0, 2.0, -3.0]]]), rule)
    np.testing.assert_allclose(found.values.ravel(), expected, rtol=1e-5)


def test_attention_worked_out_by_hand():
    # Tokens 1 and 2 as their own queries, keys and values: token 0 takes e/(e + e²) of itself, and the rest of token 1.
    model = Function(lambda x: functional.scaled_dot_product_attention(x, x, x)[:, 0])
    own = 1 / (1 + np.e)
    np.testing.assert_allclose(
        relevance(model, torch.tensor([[[1.0], [2.0]]])).values.ravel(), [own, 2 - 2 * own], 1e-5
    )


@pytest.mark.parametrize("backbone", ["spiral", "gcn", "chebnet", "monet"])
def test_a_mesh_convolution_follows_the_rule_on_its_full_matrix(small, backbone):
    net, _ = small(backbone, bias=False)
    conv = next(module for module in net.modules() if isinstance(module, MeshConv))
    x = torch.randn(1, net.surface.n_vertices, 2)
    if backbone in ("chebnet", "monet"):
        # Several terms join the same two neurons here, and each counts as a contribution of its own.
        conv.weight.data[:, : -conv.in_channels] = 0
    matrix = conv(torch.eye(x.numel()).view(-1, *x.shape[1:])).flatten(1).detach().double().numpy()
    contributions = x.double().numpy().reshape(-1, 1) * matrix
    z = contributions.sum(axis=0)
    agreeing = np.maximum(contributions * np.sign(z), 0)
    expected = (agreeing / np.maximum(agreeing.sum(axis=0), 1e-30)) @ z
    found = relevance(nn.Sequential(conv, Function(lambda y: y.sum(dim=(1, 2))[:, None])), x)
    np.testing.assert_allclose(found.values.ravel(), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (rules.alpha_beta(), zennit_rules.ZPlus(stabilizer=1e-12)),
        (rules.alpha_beta(3), zennit_rules.AlphaBeta(3, 2, stabilizer=1e-12)),
        (rules.gamma(0.5), zennit_rules.Gamma(0.5, stabilizer=1e-12)),
    ],
)
def test_on_a_relu_network_the_rules_are_zennits_own(ours, theirs):
    def build():
        torch.manual_seed(0)
        first = [nn.Conv2d(4, 8, 3), nn.BatchNorm2d(8, eps=1e-12), nn.ReLU()]
        first[1].running_mean += 0.3
        first[1].weight.data = torch.randn(8)
        second = [nn.Conv2d(8, 4, 3), nn.ReLU(), nn.AvgPool2d(2), nn.Flatten(), nn.Linear(16, 2)]
        return nn.Sequential(*first, *second).double().eval()

    passing = [((nn.ReLU, nn.BatchNorm2d), zennit_rules.Pass()), (nn.AvgPool2d, zennit_rules.Norm(1e-12))]
    layer_map = [(nn.Conv2d, theirs), (nn.Linear, zennit_rules.Epsilon(1e-9)), *passing]
    model, x = build(), torch.randn(2, 4, 8, 8, dtype=torch.float64)
    with Gradient(model, LayerMapComposite(layer_map, canonizers=[SequentialMergeBatchNorm()])) as attributor:
        _, expected = attributor(x.clone(), lambda output: output.detach() * torch.tensor([1, 0]))
    np.testing.assert_allclose(relevance(build(), x, ours).values, expected.detach(), atol=1e-6)


def test_a_layer_used_twice_is_like_two_layers():
    def build(shared):
        torch.manual_seed(0)
        first, second = nn.Conv1d(2, 2, 3, padding=1), nn.Conv1d(2, 2, 3, padding=1)
        second.load_state_dict(first.state_dict())
        return nn.Sequential(first, nn.ELU(inplace=True), first if shared else second, nn.Flatten(), nn.Linear(10, 1))

    x = torch.randn(2, 2, 5)
    torch.testing.assert_close(relevance(build(True), x).values, relevance(build(False), x).values)


@pytest.mark.parametrize(
    "layer",
    [
        lambda: Function(lambda x, inner: x + inner(x).relu(), dense(6, 6)),
        lambda: Function(lambda x: functional.gelu(x) + torch.tanh(x) + x.clamp(-0.5, 0.5) + x.sigmoid() - 0.5),
        lambda: Function(lambda x: x * functional.normalize(x, dim=2).detach() + x.amax(dim=1, keepdim=True)),
        lambda: Function(lambda x: functional.cosine_similarity(x, torch.arange(6.0), dim=2)[..., None].expand_as(x)),
        lambda: Function(lambda x: (x @ x.mT / 2).softmax(dim=2).mean(dim=1, keepdim=True) @ x + x),
        lambda: nn.Sequential(nn.RMSNorm(6), nn.GroupNorm(2, 4), nn.SiLU(inplace=True)),
        lambda: nn.TransformerEncoderLayer(6, 2, 8, batch_first=True, bias=False, activation="gelu"),
    ],
)
def test_layers_as_users_write_them_conserve_relevance(layer):
    torch.manual_seed(0)
    model, x = nn.Sequential(dense(6, 6), layer(), nn.Flatten(), dense(24, 2)).eval(), torch.randn(3, 4, 6)
    expected = model(x)[:, 0].detach()
    np.testing.assert_allclose(relevance(model, x).values.sum(dim=(1, 2)), expected, rtol=1e-4, atol=1e-5)


def test_probabilities_are_explained_before_their_softmax():
    x, last = torch.randn(3, 4), dense(4, 2)
    expected = (x * last.weight[0]).detach()
    torch.testing.assert_close(relevance(nn.Sequential(last, nn.Softmax(dim=1)), x).values, expected)


class Square(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x * x

    @staticmethod
    def backward(ctx, gradient):
        return 2 * ctx.saved_tensors[0] * gradient


@pytest.mark.parametrize(
    ("function", "named"),
    [
        (lambda x: x * x.sigmoid(), "mul"),
        (torch.exp, "exp"),
        (lambda x: x / x.norm(dim=1, keepdim=True), "div"),
        (lambda x: torch.cdist(x, torch.eye(4)), "cdist"),
        (lambda x: x.clone().sin_(), "sin"),
        (lambda x: x.softmax(dim=1) + x, "softmax that weights no activations"),
        (Square.apply, "not linear"),
    ],
)
def test_an_operation_without_a_rule_is_refused_by_name(function, named):
    with pytest.raises(gs.InputError, match=named) as refused:
        relevance(nn.Sequential(dense(4, 4), Function(function), dense(4, 2)), torch.randn(2, 4))
    assert "layer 1 (Function)" in str(refused.value)
    assert "register_rule" in str(refused.value)


@pytest.mark.parametrize(
    ("rule", "function"),
    [("activation", torch.sin), ("gradient", lambda x: x * x.exp().detach()), (zennit_rules.Norm(1e-9), torch.square)],
)
def test_a_registered_rule_lets_a_layer_pass(rule, function):
    torch.manual_seed(0)
    register_rule(Function, rule)
    model, x = nn.Sequential(dense(4, 4), Function(function), dense(4, 1)), torch.randn(2, 4)
    # Zennit's Norm is input × gradient over the output, which doubles relevance at a square.
    expected = model(x)[:, 0].detach() * (2 if function is torch.square else 1)
    np.testing.assert_allclose(relevance(model, x).values.sum(dim=1), expected, rtol=1e-3)


def test_a_constant_gate_takes_no_relevance():
    class Gate(nn.Module):
        def forward(self, x):
            return x.exp()

    register_rule(Gate, "constant")
    x = torch.randn(2, 3)
    found = relevance(Function(lambda x, gate: (x * gate(x)).sum(dim=1, keepdim=True), Gate()), x)
    torch.testing.assert_close(found.values, x * x.exp())


def test_a_gather_before_a_linear_layer_must_be_declared_and_then_is_a_convolution():
    torch.manual_seed(0)
    x, conv, last = torch.randn(2, 1, 20), nn.Conv1d(1, 1, 5, bias=False), dense(16, 1)
    windows = torch.arange(20).unfold(0, 5, 1)

    def gathered():
        linear = with_weight(dense(5, 1), conv.weight.ravel().tolist())
        return nn.Sequential(
            Function(lambda x, linear: linear(x[:, 0, windows])[..., 0], linear),
            with_weight(dense(16, 1), last.weight.tolist()),
        )

    with pytest.raises(gs.InputError, match=r"register_rule\(Function, 'convolution'\)"):
        relevance(gathered(), x)
    register_rule(Function, "convolution")
    found = relevance(gathered(), x)
    torch.testing.assert_close(found.values, relevance(nn.Sequential(conv, nn.Flatten(), last), x).values)


def test_a_graph_layer_with_attention_is_refused(small):
    net, x = small("pyg", conv="GATConv")
    with pytest.raises(gs.InputError, match=r"LRP has no rule for exp in the layer backbone\S+ \(GATConv\)"):
        gs.attribute(net, x, "lrp")


def test_bad_rules_and_options_are_refused(small):
    net, x = small()
    for options in ({"alpha": 2, "beta": 0}, {"alpha": 0.5}, {"epsilon": 0}):
        with pytest.raises(gs.InputError, match=r"alpha|epsilon"):
            gs.attribute(net, x, "lrp", **options)
    for layer, rule in ((nn.ReLU(), "activation"), (nn.ReLU, "pass"), (nn.ReLU, "evidence")):
        with pytest.raises(gs.InputError):
            register_rule(layer, rule)

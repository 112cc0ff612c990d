import subprocess
import sys

import numpy as np
import pytest
import torch
from captum.attr import FeatureAblation

import geosurf as gs
from geosurf.attribution import gradients, list_methods
from geosurf.attribution.occlusion import _passes, _reach, _shares


def state(net):
    return {name: value.clone() for name, value in net.state_dict().items()}


@pytest.mark.parametrize("method", list_methods())
def test_attribution_changes_nothing_and_treats_each_scan_alone(small, method):
    net, x = small("sit", "psp") if method == "rollout" else small("spherical", "sparse-linear")
    predicted, given, before = net(x), x.clone(), state(net)
    net.train()
    generators = torch.get_rng_state(), np.random.get_state()[1].copy()  # noqa: NPY002
    with torch.inference_mode():
        together = gs.attribute(net, x, method)
    assert net.training
    assert all(weights.requires_grad and weights.grad is None for weights in net.parameters())
    assert torch.equal(generators[0], torch.get_rng_state())
    assert np.array_equal(generators[1], np.random.get_state()[1])  # noqa: NPY002
    assert state(net).keys() == before.keys()
    assert all(torch.equal(before[name], value) for name, value in state(net).items())
    assert torch.equal(net.eval()(x), predicted)
    assert torch.equal(x, given)
    assert not x.requires_grad
    assert together.maps.any()
    assert not together.maps[:, ~net.surface.mask].any()
    np.testing.assert_allclose(together.output, predicted[:, 1].detach(), atol=1e-5)
    np.testing.assert_allclose(gs.attribute(net, x[1:2].numpy(), method).maps[0], together.maps[1], atol=1e-6)


def test_evidence_is_the_default_and_counts_shared_vertices_once(small):
    net, x = small("sit", "psp")
    disease, control = gs.attribute(net, x), gs.attribute(net, x, target=0)
    assert (disease.method, disease.target, disease.channels) == ("evidence", 1, None)
    np.testing.assert_allclose(disease.maps.sum(axis=1), net(x)[:, 1].detach(), rtol=1e-5)
    np.testing.assert_allclose(control.remainder, 1, rtol=1e-5)
    np.testing.assert_allclose(control.oriented, disease.oriented)
    assert disease.oriented.max() <= 0


def test_without_evidence_the_backbone_chooses_and_several_diseases_explain_the_control(small):
    net, x = small("gcn", classes=3)
    found = gs.attribute(net, x)
    assert (found.method, found.target, found.orientation) == (net.backbone.attribution, 0, 1)
    np.testing.assert_allclose(found.channels.sum(axis=2), found.maps, atol=1e-7)


@pytest.mark.parametrize(("backbone", "head"), [("spherical", "linear"), ("sit", "psp"), ("spiral", "neural-tree")])
def test_integrated_gradients_is_complete_from_the_mean_control(small, backbone, head):
    net, x = small(backbone, head)
    net.normalisation.mean += 2.5
    change = (net(x + 2.5) - net(net.normalisation.mean[None]))[:, 1].detach()
    found = gs.attribute(net, x + 2.5, "integrated-gradients")
    np.testing.assert_allclose(found.maps.sum(axis=1), change, rtol=0.01, atol=1e-6)


def test_integrated_gradients_finds_a_sharp_bend_and_warns_of_a_jump(small, monkeypatch):
    # Without biases, LayerNorm makes nearly all of its change in the first hundredth of the line.
    net, x = small("local", bias=False, depth=1)
    found = gs.attribute(net, x[:1], "integrated-gradients")
    np.testing.assert_allclose(found.maps.sum(axis=1), found.output, rtol=0.01)
    monkeypatch.setattr(gradients, "MAX_SEGMENTS", 4)
    net.head.register_forward_hook(lambda head, tokens, outputs: outputs + 5 * (outputs != 0))
    with pytest.warns(UserWarning, match="not complete within 1.0%"):
        gs.attribute(net, x[:1], "integrated-gradients")


def test_gradient_methods_agree_with_a_linear_models_weights(small):
    net, x = small("local", depth=0, width=2)
    net.normalisation.scale *= 2
    weights = torch.autograd.functional.jacobian(lambda scan: net(scan)[0, 1], x[:1])
    for method in ("integrated-gradients", "gradient-shap"):
        found = gs.attribute(net, x, method, baseline=x[0])
        np.testing.assert_allclose(found.channels, (x - x[0]) * weights, atol=1e-6)
    np.testing.assert_allclose(gs.attribute(net, x, "saliency").channels[1], 2 * weights[0].abs(), atol=1e-6)


@pytest.mark.parametrize(("backbone", "head"), [("sit", "linear"), ("local", "psp"), ("gcn", "linear")])
def test_occlusion_gives_captums_drops(small, backbone, head):
    net, x = small(backbone, head)
    net.normalisation.mean += 0.5
    labels = torch.tensor(net.surface.atlas.labels + 1)
    expected = FeatureAblation(net).attribute(x, 0.5, target=1, feature_mask=labels[None, :, None])[..., 0].detach()
    found = gs.attribute(net, x, "occlusion")
    for label in labels[labels > 0].unique():
        inside = (labels == label).numpy()
        np.testing.assert_allclose(found.maps[:, inside].sum(axis=1), expected[:, inside][:, 0], atol=1e-5)


def test_occlusion_by_patch_shares_passes_between_far_patches(small):
    net, x = small("local", "psp")
    layout = net.backbone.layout
    shares = _shares(layout, "patch", None)
    assert len(_passes(_reach(layout, shares))) < shares.shape[0] / 2
    hidden = torch.tensor(shares.toarray() > 0)[..., None]
    drops = (net(x[:1]) - net(torch.where(hidden, 0, x[:1])))[:, 1].detach().numpy()
    np.testing.assert_allclose(gs.attribute(net, x[:1], "occlusion", by="patch").maps[0], drops @ shares, atol=1e-6)


@pytest.mark.parametrize("skip_wall", [False, True])
def test_rollout_is_the_product_of_the_attention_matrices(small, skip_wall):
    net, x = small("sit", grid=2, skip_wall=skip_wall)
    matrices = []
    hooks = [
        module.register_forward_pre_hook(lambda mixing, qkv: matrices.append(mixing.weights(*qkv[:2]).mean(dim=1)))
        for module in net.modules()
        if hasattr(module, "weights")
    ]
    net.encode(x)
    for hook in hooks:
        hook.remove()
    first, second = ((matrix + torch.eye(matrix.shape[1])) / 2 for matrix in matrices)
    layout = net.backbone.layout
    expected = (second @ first)[:, 0, 1:].detach().numpy() @ layout.shares[layout.on_surface | (not skip_wall)]
    np.testing.assert_allclose(gs.attribute(net, x, "rollout").maps, expected, atol=1e-6)


def test_what_cannot_be_explained_says_why(small):
    net, x = small()
    holed = x.clone()
    holed[1, np.flatnonzero(net.surface.mask)[0]] = torch.nan
    for arguments, options, message in [
        ((x, "gradcam"), {}, "Choose from evidence, lrp"),
        ((x, "evidence"), {}, "gives no evidence"),
        ((x, "rollout"), {}, "needs attention"),
        ((x, "saliency", 2), {}, "0 to 1; got 2"),
        ((x, "saliency"), {"steps": 3}, "no option steps"),
        ((x[:, 1:], "saliency"), {}, "324 vertices"),
        ((x[:0], "saliency"), {}, r"got \[0, 324, 2\]"),
        ((holed, "saliency"), {}, "NaN"),
        ((x, "occlusion"), {"baseline": x}, "one baseline"),
    ]:
        with pytest.raises(gs.InputError, match=message):
            gs.attribute(net, *arguments, **options)


def test_evidence_loads_neither_zennit_nor_captum():
    code = (
        "import sys, torch, geosurf as gs;"
        "net = gs.create_model('xsit', surface=gs.Cortex(1), in_channels=1, num_classes=2, width=8, depth=1);"
        "gs.attribute(net, torch.randn(1, 84, 1));"
        "sys.exit('zennit' in sys.modules or 'captum' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)

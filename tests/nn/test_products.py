"""The fast products equal torch's own, at sizes on both sides of where they change library."""

import platform
import subprocess
import sys

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from geosurf import Icosphere
from geosurf.nn import SpiralConv, products
from geosurf.nn.attention import AttentionMixing
from geosurf.nn.products import Linear, product
from geosurf.nn.stencil_products import _summed_product

SIZES = st.sampled_from([1, 15, 161, 300, 641])
LAYOUTS = st.sampled_from(["rows", "columns", "strided", "repeated"])


@pytest.fixture(scope="module", autouse=True)
def onednn_on_any_processor():
    if not torch.backends.mkldnn.is_available():
        pytest.skip("This build of torch has no oneDNN.")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(products, "_HAS_AVX512", True)
        yield


def operators_in(step):
    with torch.autograd.profiler.profile() as run:
        step()
    return {event.name for event in run.function_events}


def test_the_sizes_of_these_tests_reach_the_private_operator():
    onednn = "mkldnn::_linear_pointwise"
    assert onednn in operators_in(lambda: product(torch.ones(161, 300), torch.ones(300, 161)))
    assert onednn not in operators_in(lambda: product(torch.ones(161, 15), torch.ones(15, 641)))
    assert onednn in operators_in(lambda: Linear(96, 130)(torch.ones(3, 200, 96)))
    q = torch.ones(1, 1, 321, 64, requires_grad=True)
    assert onednn in operators_in(AttentionMixing()(q, q, q).sum().backward)


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="Other allocators have other rules.")
def test_freed_memory_is_reused_from_the_first_product_on_and_not_from_import():
    script = """
import resource, torch
from geosurf.nn.products import product
def faults():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    for _ in range(20):
        [torch.ones(2**18) for _ in range(16)]
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before
print(faults(), product(torch.ones(1, 1), torch.ones(1, 1)).item() * faults())
"""
    before, after = map(float, subprocess.check_output([sys.executable, "-c", script]).split())
    assert after < before / 2


def matrix(rows, columns, layout):
    values = torch.randn(rows, 2 * columns, generator=torch.Generator().manual_seed(rows + columns))
    return {
        "rows": values[:, :columns].contiguous(),
        "columns": values[:, :columns].T.contiguous().T,
        "strided": values[:, ::2],
        "repeated": values[:1, :columns].expand(rows, -1),
    }[layout]


@settings(max_examples=300)
@given(SIZES, SIZES, SIZES, LAYOUTS, LAYOUTS, st.booleans())
def test_a_product_is_that_of_double_precision(rows, inner, columns, left, right, biased):
    a, b = matrix(rows, inner, left), matrix(inner, columns, right)
    bias = torch.arange(2.0 * columns)[::2] if biased else None
    expected = (a.double() @ b.double() + (bias if biased else 0)).float()
    torch.testing.assert_close(product(a, b, bias), expected, atol=1e-3, rtol=1e-4)
    out = torch.empty(rows, columns)
    product(a, b, bias, out=out)
    torch.testing.assert_close(out, expected, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize(("narrow", "wide"), [(3, 27), (24, 280), (40, 30), (96, 80)])
@pytest.mark.parametrize("threads", [1, 2])
def test_a_summed_product_is_that_of_double_precision(narrow, wide, threads, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    a, b = matrix(4001, narrow, "strided"), matrix(4001, wide, "rows")
    torch.testing.assert_close(_summed_product(a, b), (a.double().T @ b.double()).float(), atol=1e-2, rtol=1e-4)


def test_a_convolution_large_enough_for_onednn_is_its_plain_definition():
    torch.manual_seed(0)
    layer, x = SpiralConv(Icosphere(4), 24, 40), torch.randn(3, 2562, 24, requires_grad=True)
    wanted = functional.linear(x[:, layer.indices].flatten(2), layer.weight, layer.bias)
    gradient = torch.randn_like(wanted)
    found = [[y, *torch.autograd.grad(y, [x, *layer.parameters()], gradient)] for y in (layer(x), wanted)]
    torch.testing.assert_close(*found, atol=2e-3, rtol=1e-4)


@pytest.mark.parametrize("bias", [True, False])
def test_linear_has_the_first_and_second_derivatives_of_torch_s(bias):
    torch.manual_seed(0)
    layer, x = Linear(96, 130, bias=bias), torch.randn(96, 3, 200).permute(1, 2, 0).requires_grad_()
    found = []
    for y in (layer(x), functional.linear(x, layer.weight, layer.bias)):
        first = torch.autograd.grad(y.tanh_().mean(), [x, *layer.parameters()], create_graph=True)
        found.append([y, *first, *torch.autograd.grad(first[0].norm(), [x, layer.weight])])
    for ours, theirs in zip(*found, strict=True):
        torch.testing.assert_close(ours, theirs, atol=1e-4 * float(theirs.detach().abs().max()), rtol=0)


@pytest.mark.parametrize("tokens", [17, 321])
def test_attention_equals_torch_s_in_training_and_prediction(tokens):
    torch.manual_seed(0)
    packed, gradient = torch.randn(2, tokens, 3, 3, 64, requires_grad=True), torch.randn(2, 3, tokens, 64)
    q, k, v = packed.transpose(1, 3).unbind(2)
    ours, theirs = AttentionMixing()(q, k, v), functional.scaled_dot_product_attention(q, k, v)
    torch.testing.assert_close(ours, theirs)
    wanted = torch.autograd.grad(theirs, [q, k, v], gradient)
    for y in (ours, AttentionMixing().eval()(q, k, v)):
        torch.testing.assert_close(torch.autograd.grad(y, [q, k, v], gradient), wanted)
    with torch.no_grad():
        torch.testing.assert_close(AttentionMixing().eval()(q, k, v), theirs)

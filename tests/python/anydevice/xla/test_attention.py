"""Attention in bfloat16: the types in its graph, and its results beside those in float64."""

import math
import re

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tpuport import anydevice


def normal(*shape, spread=1.0):
    return (spread * torch.randn(shape)).bfloat16()


def computed(inputs, options, move):
    """The result, and the gradient of each input that can have one."""
    leaves = [move(x).requires_grad_(x.is_floating_point()) for x in inputs]
    result = F.scaled_dot_product_attention(*leaves, **options)
    weights = torch.randn(result.shape, generator=torch.Generator().manual_seed(1)).bfloat16()
    result.backward(move(weights))
    return [result.detach(), *(x.grad for x in leaves if x.requires_grad)]


def in_float64(x):
    return x.double() if x.is_floating_point() else x


def error(actual, expected):
    return ((actual.cpu().double() - expected).norm() / expected.norm()).item()


def graph_of(tensors):
    import torch_xla

    return torch_xla._XLAC._get_xla_tensors_hlo(tensors)


def products_in(graph):
    """For each, the types of its result and of its two operands."""
    types = dict(re.findall(r"(%[\w.-]+) = (\w+)\[", graph))
    products = re.findall(r"(%[\w.-]+) = \S+ dot\(.*?(%[\w.-]+), .*?(%[\w.-]+)\)", graph)
    return [tuple(types[name] for name in product) for product in products]


def with_a_hidden_row():
    mask = torch.rand(2, 1, 6, 10) < 0.7
    mask[0, 0, 2] = False
    return mask


Q, KV = (2, 4, 6, 16), (2, 4, 10, 16)
CASES = {
    "plain": ([Q, KV, (2, 4, 10, 8)], None, {}),
    "causal": ([Q, KV, KV], None, {"is_causal": True, "scale": -0.3}),
    "mask": ([Q, KV, KV], with_a_hidden_row, {}),
    "bias": (
        [Q, KV, KV],
        lambda: normal(4, 6, 10).masked_fill(torch.eye(6, 10) > 0, -math.inf),
        {},
    ),
    "groups": ([Q, (2, 2, 10, 16), (1, 1, 10, 16)], None, {"enable_gqa": True}),
    "one head of keys": ([Q, (2, 1, 10, 16), (2, 1, 10, 16)], None, {}),
    "no batch": ([(6, 16), (10, 16), (10, 16)], None, {}),
}


@pytest.mark.parametrize("name", CASES)
def test_products_are_narrow_and_results_are_near_those_in_float64(name, counts):
    shapes, mask, options = CASES[name]
    inputs = [normal(*shape) for shape in shapes] + ([mask()] if mask else [])
    with nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):
        expected = computed(inputs, options, in_float64)
    actual = computed(inputs, options, anydevice.to_device)
    graph = graph_of(actual)
    anydevice.end_step()
    assert products_in(graph) == [("f32", "bf16", "bf16")] * 6
    assert set(re.findall(r"(\w+)\[\S+ exponential\(", graph)) == {"f32"}
    assert counts().fallbacks == []
    assert {x.dtype for x in actual} == {torch.bfloat16}
    assert [x.shape for x in actual] == [x.shape for x in expected]
    assert all(error(*pair) < 2**-8 for pair in zip(actual, expected))


def test_large_scores_are_not_rounded():
    """A shared offset leaves the softmax as it is, and would use up all of bfloat16's digits."""
    q, k, v = (normal(1, 2, 32, 16) for _ in range(3))
    q[..., 0] = k[..., 0] = 32
    expected = F.scaled_dot_product_attention(q.double(), k.double(), v.double())
    actual = F.scaled_dot_product_attention(*map(anydevice.to_device, (q, k, v)))
    assert error(actual, expected) < 2**-8
    assert error((q @ k.mT / 4).float().softmax(-1) @ v.float(), expected) > 0.1


@pytest.mark.parametrize(("is_cast", "operand"), [(True, "bf16"), (False, "f32")])
def test_float32_is_narrowed_only_under_autocast(is_cast, operand):
    q = anydevice.to_device(torch.randn(Q))
    with anydevice.autocast("cuda", enabled=is_cast):
        result = F.scaled_dot_product_attention(q, q, q)
    assert products_in(graph_of([result])) == [("f32", operand, operand)] * 2


def test_dropout_drops_the_weights_that_it_drops_in_float32():
    q, v = normal(2, 2, 16, 16), torch.eye(16).expand(2, 2, 16, 16)
    weights = []
    for dtype in (torch.bfloat16, torch.float32):
        anydevice.manual_seed(3)
        inputs = [anydevice.to_device(x.to(dtype)) for x in (q, q, v)]
        weights.append(F.scaled_dot_product_attention(*inputs, dropout_p=0.25).cpu().float())
    assert 0.15 < (weights[0] == 0).float().mean() < 0.35
    torch.testing.assert_close(*weights, rtol=2**-7, atol=0)


def test_second_derivatives():
    inputs = [normal(*Q), normal(*KV), normal(*KV)]

    def of_a_penalty(move):
        leaves = [move(x).requires_grad_() for x in inputs]
        result = F.scaled_dot_product_attention(*leaves, is_causal=True)
        first = torch.autograd.grad(result.square().sum(), leaves, create_graph=True)
        return torch.autograd.grad(sum(x.square().sum() for x in first), leaves)

    with nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):
        expected, actual = of_a_penalty(in_float64), of_a_penalty(anydevice.to_device)
    anydevice.end_step()
    assert all(error(*pair) < 2**-6 for pair in zip(actual, expected))


def test_what_torch_refuses_is_still_refused():
    q, k = (anydevice.to_device(normal(*shape)) for shape in (Q, KV))
    mask = anydevice.to_device(torch.ones(6, 10, dtype=torch.bool))
    with pytest.raises(RuntimeError, match="same dtype"):
        F.scaled_dot_product_attention(q, k.float(), k)
    with pytest.raises(RuntimeError, match="is_causal"):
        F.scaled_dot_product_attention(q, k, k, mask, is_causal=True)
    with pytest.raises(RuntimeError, match="attn_mask dtype"):
        F.scaled_dot_product_attention(q, k, k, mask.long())
    with pytest.raises(RuntimeError, match="must divide"):
        F.scaled_dot_product_attention(q, k[:, :3], k[:, :3], enable_gqa=True)


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(16, 48)

    def forward(self, x):
        q, k, v = self.project(x).unflatten(-1, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def test_a_replayed_model_has_the_same_products_and_gradients(small_models_too):
    model, x = anydevice.to_device(Attention()), anydevice.to_device(torch.randn(2, 6, 16))
    graphs, gradients = [], []
    for _ in range(4):
        model.zero_grad()
        with anydevice.autocast("cuda"):
            model(x).square().sum().backward()
        graphs.append(graph_of([model.project.weight.grad]))
        anydevice.end_step()
        gradients.append(model.project.weight.grad.cpu())
    assert " call(" in graphs[-1]
    assert " call(" not in graphs[0]
    assert products_in(graphs[-1]).count(("f32", "bf16", "bf16")) == 6
    torch.testing.assert_close(gradients[-1], gradients[0], rtol=0, atol=0)

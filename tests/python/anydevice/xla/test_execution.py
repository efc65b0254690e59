import functools

import pytest
import torch
import torch.utils.checkpoint
from torch import nn

from tpuport import anydevice

CHECKPOINTS = {
    "own": functools.partial(anydevice.checkpoint, use_reentrant=False),
    "stock": functools.partial(torch.utils.checkpoint.checkpoint, use_reentrant=False),
    "reentrant": functools.partial(anydevice.checkpoint, use_reentrant=True),
}


def ones(*shape, **kwargs):
    return torch.ones(*shape, device=anydevice.device(), **kwargs)


def test_ready_makes_one_execution_serve_every_read(counts):
    x = ones(3) * 2
    total, largest = x.sum(), x.max()
    assert (anydevice.ready(total).item(), anydevice.ready(largest).item()) == (6, 2)
    assert counts().executions == 1


def test_no_barrier_inside_backward_or_a_checkpoint(counts):
    x = ones(3, requires_grad=True)
    x.register_hook(anydevice.ready)
    for checkpoint in CHECKPOINTS.values():
        checkpoint(lambda y: anydevice.ready(y.sin()), x).sum().backward()
    assert counts().executions == 0
    anydevice.end_step()
    assert counts().executions == 1


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_checkpoint_recomputes_the_same_mask_behind_a_fence(name):
    import torch_xla

    x = ones(64, requires_grad=True)
    y = CHECKPOINTS[name](lambda h: nn.functional.dropout(h, 0.5) * h, x * 1.0)
    y.sum().backward()
    assert "opt-barrier" in torch_xla._XLAC._get_xla_tensors_hlo([x.grad])
    anydevice.end_step()
    assert set(y.tolist()) == {0, 2}
    assert x.grad.tolist() == (2 * y).tolist()


def test_checkpoint_trains_a_block_whose_input_needs_no_gradient(agrees):
    class Tower(nn.Sequential):
        def forward(self, x):
            x = anydevice.checkpoint(self[0], input=x.detach(), use_reentrant=False)
            x = anydevice.checkpoint(self[1], x, use_reentrant=False) + x
            return anydevice.checkpoint_sequential(list(self), 2, x, use_reentrant=False)

    agrees(Tower(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3)), torch.randn(2, 3))


def test_autocast_is_bfloat16_reusable_and_has_islands():
    x = ones(2, 2)
    context = anydevice.cuda_autocast()
    for _ in range(2):
        with context:
            assert (x @ x).dtype == torch.bfloat16
            with anydevice.autocast(x.device.type, enabled=False):
                assert (x @ x).dtype == torch.float32
    assert context(torch.mm)(x, x).dtype == torch.bfloat16
    assert anydevice.autocast("cuda", torch.float32)(torch.mm)(x, x).dtype == torch.float32
    assert anydevice.autocast("cpu")(torch.mm)(x, x).dtype == torch.float32


def test_compile_keeps_the_wrapper_s_shape():
    model = anydevice.to_device(nn.Linear(2, 1))
    compiled = anydevice.compile(mode="max-autotune")(model)
    assert compiled._orig_mod is model
    assert list(compiled.state_dict()) == ["_orig_mod.weight", "_orig_mod.bias"]
    assert compiled(ones(2)).item() == model(ones(2)).item()
    assert anydevice.compile(ones) is ones


@pytest.mark.parametrize(
    "decorate", [anydevice.inference_mode, anydevice.inference_mode(), torch.inference_mode()]
)
def test_inference_mode_allows_views(decorate):
    table = ones(2, 3, requires_grad=True)
    result = decorate(lambda: table[:, :2] * 2)()
    assert not result.requires_grad
    assert result.tolist() == [[2, 2], [2, 2]]
    assert torch.is_grad_enabled()

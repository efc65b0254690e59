"""A write reaches the original exactly where it does on the CPU."""

import pytest
import torch

from tpuport import anydevice

VIEWS = {
    "whole": lambda x: x,
    "rows": lambda x: x[1:],
    "columns": lambda x: x[:, 1:],
    "turned": lambda x: x.t(),
    "turned back": lambda x: x.t()[None].transpose(1, 2),
    "one column": lambda x: x[:, 1],
    "split": lambda x: x.split(2, 1)[1],
    "detached": lambda x: x.t().detach(),
    "data": lambda x: x[:, 1:].data,
    "narrowed by a tensor": lambda x: x.narrow(1, torch.tensor(1), 2),
}
RESULTS = {
    "contiguous": lambda x: x.contiguous(),
    "reshape": lambda x: x.reshape(-1),
    "reshape alike": lambda x: x.reshape_as(x),
    "flatten": torch.flatten,
    "ravel": torch.ravel,
}


@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_write_to_the_result_changes_the_original_as_on_the_cpu(view):
    def originals(device):
        tensors = [torch.zeros(3, 4).to(device) for _ in RESULTS]
        for x, result in zip(tensors, RESULTS.values()):
            result(view(x)).add_(1)
        return torch.stack(tensors).cpu()

    torch.testing.assert_close(originals(anydevice.device()), originals("cpu"))


def image(x):
    return x.reshape(1, 2, 3, 2)


def attend(x):
    return torch.nn.functional.scaled_dot_product_attention(x, x, x)


LAYOUTS = {
    "arithmetic": lambda x: (x.t() * 2).exp(),
    "first operand decides": lambda x: x.t().contiguous() + x.t(),
    "with gaps": lambda x: x[:, 1:] * 2,
    "clone": lambda x: x.t().clone(),
    "cast": lambda x: x.t().double(),
    "like": lambda x: torch.zeros_like(x.t()),
    "upload": lambda x: torch.ones(3, 4).t().to(x.device),
    "turned in place": lambda x: x.clone().t_(),
    "weight": lambda x: torch.nn.Parameter(x.t(), requires_grad=False),
    "filled": lambda x: x.t().masked_fill(x.t() > 0, 1),
    "product": lambda x: x.t() @ x,
    "normalised": lambda x: torch.nn.functional.layer_norm(x.t(), [3]),
    "batch norm": lambda x: torch.nn.BatchNorm1d(4).to(x.device)(x.expand(2, 3, 4).clone().mT),
    "one hot": lambda x: torch.nn.functional.one_hot(x.t().long(), 2),
    "asked to be contiguous": lambda x: (y := x.t() * 2, torch.ops.aten.contiguous(y))[0],
    "attention": lambda x: attend(image(x).transpose(1, 2)).transpose(1, 2),
    "joined": lambda x: torch.cat([x.t(), x.t()]),
    "channels last": lambda x: image(x).contiguous(memory_format=torch.channels_last),
    "pooled": lambda x: torch.nn.functional.avg_pool2d(image(x).permute(0, 3, 1, 2), 2, 1),
    "factor": lambda x: torch.linalg.qr(x.t()).Q,
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_a_new_tensor_shares_memory_with_its_reshapes_as_on_the_cpu(layout):
    def shares(device):
        x = layout(torch.eye(3, 4).to(device))
        address = torch._C._storage_address
        return {name: address(result(x)) == address(x) for name, result in RESULTS.items()}

    assert shares(anydevice.device()) == shares("cpu")


def test_a_write_to_a_flattened_gradient_reaches_it():
    layer = torch.nn.Linear(3, 4).to(anydevice.device())
    layer(torch.ones(2, 3).to(anydevice.device())).sum().backward()
    layer.weight.grad.flatten().zero_()
    assert not layer.weight.grad.cpu().any()

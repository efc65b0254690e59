"""Without gradients a model is replayed from its first call, before anything is known of it."""

import os
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import torch
import torch_xla
from torch import nn

from tpuport import anydevice

pytestmark = pytest.mark.usefixtures("small_models_too")


def is_replayed(tensor):
    return "anydevice::forward" in torch_xla._XLAC._get_xla_tensors_text([tensor])


@torch.jit.script
def scripted(x):
    return x.sin() + x


def write_to_cache(model, x):
    model.cache.index_copy_(0, model.position, x[:1])
    model.position.add_(1)
    return x + model.cache.sum(0)


def fenced(_, x):
    torch_xla._XLAC._xla_optimization_barrier_([x])
    return x


def in_another_thread(_, x):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(torch.sin, x).result()


class Subclass(torch.Tensor):
    pass


MIDDLES = {
    "cache": write_to_cache,
    "read": lambda _, x: x * x.max().item(),
    "noise": lambda _, x: x + torch.rand_like(x),
    "script": lambda _, x: scripted(x),
    "scripted layer": lambda model, x: model.scripted(x),
    "torch_xla": fenced,
    "constructor": lambda _, x: torch.Tensor(x) * 2,
    "constructor of a list": lambda _, x: x + torch.LongTensor([x.argmax()]).to(x.device),
    "subclass": lambda _, x: x.as_subclass(Subclass).as_subclass(torch.Tensor) * 2,
    "subclass's constructor": lambda _, x: Subclass(x).as_subclass(torch.Tensor),
    "weight": lambda _, x: nn.Parameter(x) * 2,
    "set": lambda _, x: (x * 2).set_(x * 3),
    "thread": in_another_thread,
    "gradient": lambda _, x: torch.func.grad(lambda y: y.square().sum())(x),
}


class Model(nn.Module):
    def __init__(self, middle):
        super().__init__()
        self.first, self.last, self.middle = nn.Linear(4, 4), nn.Linear(4, 4), middle
        self.scripted = torch.jit.script(nn.Softsign())
        self.register_buffer("cache", torch.zeros(4, 4))
        self.register_buffer("position", torch.zeros(1, dtype=torch.long))

    def forward(self, x):
        return self.last(self.middle(self, self.first(x).tanh()))


@torch.no_grad()
def infer(middle):
    torch.manual_seed(0)
    model = Model(middle).to(anydevice.device()).eval()
    outputs, replays = [], []
    for _ in range(3):
        outputs.append(model(torch.randn(3, 4).to(anydevice.device())))
        replays.append(is_replayed(outputs[-1]))
        anydevice.end_step()
    return replays, (outputs, model.state_dict())


@pytest.mark.parametrize("middle", MIDDLES.values(), ids=MIDDLES)
def test_inference_is_as_when_traced(middle):
    with mock.patch.dict(os.environ, TPUPORT_REPLAY="0"):
        untouched, expected = infer(middle)
    replays, actual = infer(middle)
    torch.testing.assert_close(actual, expected, rtol=1e-6, atol=1e-6)
    assert replays[0]
    assert not any(untouched)


def test_inference_compiles_once(counts):
    layer = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
    model = nn.Sequential(nn.Linear(8, 8), layer).to(anydevice.device()).eval()
    counts()
    with torch.no_grad():
        for _ in range(3):
            output = model(torch.randn(2, 3, 8).to(anydevice.device()))
            assert is_replayed(output)
            output.cpu()
    assert counts()[:2] == (1, 3)

import copy

import numpy as np
import pytest
import torch
from torch import nn

from tpuport import anydevice

XLA0 = torch.device("xla:0")


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("cuda", "xla"),
        ("cuda:3", "xla:0"),
        ("auto", "xla"),
        ("tpu", "xla"),
        (1, XLA0),
        (torch.device("cuda", 1), XLA0),
        *((same, same) for same in ("cpu", "mps", None, True, -1, torch.int8, torch.device("cpu"))),
    ],
)
def test_pick_keeps_types_and_is_idempotent(spec, expected):
    assert anydevice.pick(spec) == anydevice.pick(expected) == expected


def test_questions_about_the_device():
    x = anydevice.to(torch.ones(2), device=0, dtype=torch.int32)
    assert (x.device, x.dtype) == (XLA0, torch.int32)
    assert anydevice.to(x, "cuda") is anydevice.to_device(x, non_blocking=True) is x
    assert anydevice.device("cuda", 1) == XLA0
    assert anydevice.current_accelerator().type == "xla"
    assert anydevice.is_available()
    assert not torch.cuda.is_available()
    assert all(map(anydevice.is_accelerator, [x, x.device, "xla", "cuda:0"]))
    assert not any(map(anydevice.is_accelerator, [x.cpu(), "cpu", None]))


def test_to_device_uses_a_ported_cuda_method_but_not_a_library_s():
    class Batch:
        def cuda(self):
            return [anydevice.to_device(torch.ones(1)) for _ in range(2)]

    class Library(nn.Linear):
        def cuda(self):
            return super().cuda()

    assert anydevice.to_device(Batch())[0].is_xla
    assert anydevice.to_device(Library(1, 1)).weight.is_xla
    assert anydevice.is_accelerator(
        anydevice.to_device(nn.utils.rnn.pack_sequence([torch.ones(2)]))
    )


def test_plain_move_keeps_ties_attributes_hooks_and_gradients():
    first, second = nn.Linear(2, 2), nn.Linear(2, 2)
    weight = second.weight = first.weight
    weight.no_decay = True
    weight.register_hook(lambda grad: grad * 0)
    view, old_graph = weight[0], first(torch.ones(2)).sum()
    old_graph.backward(retain_graph=True)
    for device in (XLA0, torch.device("cpu")):
        first.to(device), second.to(device)
        assert first.weight is second.weight is weight
        assert (type(weight), weight.device, weight.no_decay) == (nn.Parameter, device, True)
        before = first.bias.grad.tolist()
        first(torch.ones(2, device=device)).sum().backward()
        assert weight.grad.tolist() == [[0, 0], [0, 0]]
        assert first.bias.grad.tolist() == [g + 1 for g in before]
    assert torch.equal(view, weight[0])


@pytest.mark.parametrize(
    "build",
    [
        lambda p: torch.optim.Adagrad(p, lr=0.1),
        lambda p: torch.optim.AdamW(p, lr=0.1, fused=True),
        lambda p: torch.optim.SGD(p, lr=0.1, momentum=0.9, fused=True),
        lambda p: torch.optim.Adam(p, lr=0.1, foreach=True),
    ],
)
def test_optimizer_follows_its_model(build, counts):
    def train(model, devices):
        optimizer = build(model.parameters())
        for device in devices:
            model.to(device)(torch.ones(3, device=device)).square().sum().backward()
            optimizer.step()
            optimizer.zero_grad()
            anydevice.end_step()
        return model.weight.detach().cpu()

    model = nn.Linear(3, 2)
    expected = train(copy.deepcopy(model), ["cpu"] * 4)
    torch.testing.assert_close(train(model, ["cpu", XLA0, XLA0, "cpu"]), expected)
    assert not counts().fallbacks


def test_other_conversions_keep_identity():
    model = nn.Sequential(nn.Conv2d(1, 2, 1), nn.Flatten(), nn.LazyLinear(3))
    weight = model[0].weight
    anydevice.to(model[0], "cuda", memory_format=torch.channels_last)
    anydevice.to_device(model)(torch.ones(1, 1, 2, 2, device=XLA0))
    anydevice.half(model)
    assert model[0].weight is weight
    result = model(anydevice.half(torch.ones(1, 1, 2, 2, device=XLA0)))
    assert (result.cpu().shape, result.dtype) == ((1, 3), torch.bfloat16)


def test_script_module_moves():
    model = anydevice.to_device(torch.jit.script(nn.Linear(2, 1)))
    model(torch.ones(2, device=XLA0)).backward()
    assert (model.weight.device, model.weight.grad.tolist()) == (XLA0, [[1, 1]])


def test_tensor_types():
    assert anydevice.FloatTensor(2, 3).fill_(1).sum().item() == 6
    x = anydevice.FloatTensor(np.array([1.5, 2.5]))
    assert (x.device, x.dtype) == (XLA0, torch.float32)
    assert isinstance(x, anydevice.FloatTensor)
    assert not isinstance(x, anydevice.LongTensor)
    assert not isinstance(x.cpu(), anydevice.FloatTensor)
    host = torch.tensor([1, 2])
    for y in (
        host.type(anydevice.FloatTensor),
        host.type(x.type()),
        host.type_as(x),
        anydevice.cast(host, "torch.cuda.FloatTensor"),
        anydevice.cast(host, torch.cuda.FloatTensor),
        x.new([1, 2]),
        x.new(2).zero_() + host.to(XLA0),
    ):
        assert (y.device, y.dtype, y.tolist()) == (XLA0, torch.float32, [1, 2])
    assert x.type(torch.LongTensor).device.type == "cpu"


def test_default_tensor_type_places_bare_constructors():
    anydevice.set_default_tensor_type("torch.cuda.FloatTensor")
    try:
        made = [torch.zeros(1), torch.Tensor([1.0]), nn.Linear(1, 1).weight]
    finally:
        anydevice.set_default_tensor_type(torch.FloatTensor)
    assert all(x.is_xla for x in made)
    assert not torch.zeros(1).is_xla
    assert not torch.Tensor([1.0]).is_xla
    assert torch.Tensor(made[0]).is_xla


def test_cuda_utilities_answer(counts):
    start, end = anydevice.Event(enable_timing=True), anydevice.Event(enable_timing=True)
    with anydevice.device_scope(0):
        start.record()
        x = anydevice.pin_memory(torch.ones(2)).to(XLA0) * 3
        end.record()
    assert counts().executions == 1
    assert start.elapsed_time(end) > 0
    assert x.tolist() == [3, 3]
    assert (anydevice.device_count(), anydevice.current_device()) == (1, 0)
    assert anydevice.get_device_properties(0).name == "XLA:CPU"
    assert anydevice.mem_get_info()[1] > anydevice.max_memory_allocated()


def test_seeds_and_states_repeat_draws():
    def draw():
        return torch.rand(4, device=XLA0).tolist()

    anydevice.manual_seed(5)
    first, state, second = draw(), anydevice.get_rng_state_all(), draw()
    anydevice.set_rng_state_all(state)
    assert draw() == second != first
    torch.manual_seed(5)
    assert draw() == first
    generator = anydevice.Generator(device="cuda").manual_seed(1)
    expected = torch.randn(2, generator=torch.Generator().manual_seed(1))
    assert torch.equal(torch.randn(2, generator=generator, device=XLA0).cpu(), expected)


@pytest.mark.filterwarnings("ignore:.*(pin_memory|fork)")
def test_loader_with_pinning_and_a_forked_worker():
    loader = torch.utils.data.DataLoader(range(4), batch_size=2, num_workers=1, pin_memory=True)
    assert [anydevice.to_device(batch).tolist() for batch in loader] == [[0, 1], [2, 3]]

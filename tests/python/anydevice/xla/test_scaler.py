import copy
import functools

import pytest
import torch

from tpuport import anydevice


class Counting(torch.optim.SGD):
    """Has state that only a step which is never made leaves alone."""

    made = 0

    def step(self):
        self.made += 1
        self.param_groups[0]["lr"] = 0.1 / self.made
        super().step()


def train(device, scaler, make_optimizer, after_step=lambda: None):
    torch.manual_seed(0)
    model = torch.nn.Linear(2, 1).to(device)
    optimizer = make_optimizer(model.parameters(), lr=0.1)
    for step in range(9):
        x = torch.randn(3, 2) * (torch.inf if step in (0, 4, 8) else 1)
        optimizer.zero_grad()
        scaler.scale(model(x.to(device)).square().mean()).backward()
        scaler.step(optimizer)
        scaler.update()
        anydevice.end_step()
        after_step()
    state = copy.deepcopy(optimizer.state_dict()["state"])
    return model.state_dict(), state, scaler.state_dict()


@pytest.mark.parametrize(
    "make_optimizer",
    [
        functools.partial(torch.optim.SGD, momentum=0.9, dampening=0.5),
        functools.partial(torch.optim.AdamW, fused=True),
        *(torch.optim.Adam, torch.optim.NAdam, torch.optim.RMSprop, torch.optim.Adagrad),
        Counting,
    ],
)
def test_it_skips_scales_and_saves_as_torch_s_does(make_optimizer):
    expected = train("cpu", torch.amp.GradScaler("cpu", growth_interval=3), make_optimizer)
    actual = train("xla", anydevice.cuda_grad_scaler(growth_interval=3), make_optimizer)
    torch.testing.assert_close(actual, expected, check_device=False, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(("kind", "transfers"), [(torch.optim.SGD, 0), (torch.optim.Adam, 1)])
def test_a_step_is_one_execution(counts, kind, transfers):
    seen = []
    train("xla", anydevice.GradScaler(), kind, lambda: seen.append(counts()[:3]))
    assert set(seen[3:]) == {(0, 1, transfers)}


def test_it_loads_the_state_of_a_scaler_that_was_on_or_off():
    scaler = anydevice.GradScaler("cuda")
    scaler.load_state_dict(torch.amp.GradScaler("cpu", init_scale=8.0).state_dict())
    scaler.load_state_dict(torch.amp.GradScaler("cpu", enabled=False).state_dict())
    assert scaler.get_scale() == 8
    assert not anydevice.cuda_grad_scaler(enabled=False).is_enabled()


def descend(weight, scaler, steps):
    optimizer = torch.optim.SGD([weight], lr=1)
    for _ in range(steps):
        optimizer.zero_grad()
        scaler.scale(weight.float().sum() / 4).backward()
        scaler.step(optimizer)
        scaler.update()
        anydevice.end_step()
    return weight.item()


def test_a_scale_that_nothing_limits_never_stops_the_training():
    scaler = anydevice.GradScaler(init_scale=2.0**60, growth_interval=1)
    assert descend(torch.zeros(1).to("xla").requires_grad_(), scaler, 80) == -20


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
def test_weights_of_other_types_are_unscaled(dtype):
    weight = torch.zeros(1, dtype=dtype).to("xla").requires_grad_()
    assert descend(weight, anydevice.GradScaler(), 2) == -0.5
    weight.register_hook(lambda grad: grad * torch.inf)
    assert descend(weight, anydevice.GradScaler(), 1) == -0.5


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_the_scaler_is_of_the_class_that_the_script_named():
    scaler = anydevice.cuda_grad_scaler(4.0)
    assert isinstance(scaler, torch.cuda.amp.GradScaler)
    assert scaler.scale(anydevice.FloatTensor([1])).item() == 4

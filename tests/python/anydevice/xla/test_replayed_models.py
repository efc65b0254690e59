"""A replayed model must do what the traced one does, whatever its Python does."""

import copy
import json
import os
import queue
import random
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
import torch_xla
from torch import nn
from torch.utils.checkpoint import checkpoint

from tpuport import anydevice
from tpuport.anydevice._replay import history, recorder

STEPS, LATE = 5, 3
pytestmark = pytest.mark.usefixtures("small_models_too")


def is_replayed(tensor):
    return "anydevice::forward" in torch_xla._XLAC._get_xla_tensors_text([tensor])


class Model(nn.Module):
    """Each subclass changes a part of one step. Step LATE is well after replay has begun."""

    def __init__(self):
        super().__init__()
        self.first, self.last = nn.Linear(4, 4), nn.Linear(4, 4)
        self.norm = nn.BatchNorm1d(4)
        self.register_buffer("mean", torch.ones(4))
        self.step, self.seen = 0, []

    def forward(self, x):
        self.hidden = self.first(x).tanh()
        return self.last(self.middle(self.hidden))

    def middle(self, h):
        return h * 2

    def loss(self, x):
        return self(x).square().mean()


class Dropout(Model):
    def middle(self, h):
        return F.dropout(h, 0.3) + torch.randn(4, device=h.device) * F.dropout(h, 0.1)

    def loss(self, x):
        y = self(x + torch.rand_like(x))
        return (y * torch.rand_like(y) + self(x)).square().mean()


class HostNoise(Model):
    def middle(self, h):
        return h * random.uniform(1, 2) + torch.randn(4).to(h.device) * torch.rand(())


class ChangingNumbers(Model):
    def middle(self, h):
        return (h * (self.step + 2) + self.mean[self.step % 4]) / (1.5 if self.step < LATE else 0.5)


class LateBranch(Model):
    def middle(self, h):
        return h.sin() if self.step >= LATE and type(h) is torch.Tensor else h.cos()


class BranchOnValues(Model):
    def middle(self, h):
        self.seen.append(h.detach().median())
        return h.sin() if h.mean() > 0 else h * h.max().item()


class Buffers(Model):
    def middle(self, h):
        y = self.norm(h) * self.mean.clone()
        self.mean[:2].mul_(0.9).add_(h.detach().mean(0)[2:])
        return y

    def loss(self, x):
        return self(x).square().mean() + self(x * 2).abs().mean()


class BuffersThatShareMemory(Model):
    def middle(self, h):
        self.mean.mul_(0.5)
        return h + self.part

    def loss(self, x):
        self.part = self.mean[:1]
        return super().loss(x)


class KeptViews(Model):
    def middle(self, h):
        self.whole = h.detach() * 2
        self.rows = self.whole.split(1)
        self.end = self.mean[2:]
        return h.clone().relu_()

    def loss(self, x):
        y = super().loss(x)
        self.rows[1].zero_()
        self.end.add_(1)
        self.seen.append(self.whole)
        return y


class LateWatchers(Model):
    def loss(self, x):
        y = super().loss(x)
        if self.step == LATE:
            self.seen += torch.autograd.grad(y, self.hidden, retain_graph=True)
            self.hidden.register_hook(lambda grad: grad * 5)
            self.hidden.retain_grad()
            y.backward(retain_graph=True)
            self.seen.append(self.hidden.grad.clone())
        return y


class LateHooks(Model):
    def loss(self, x):
        if self.step == LATE:
            self.first.register_forward_hook(lambda _layer, _x, y: y * 2)
            self.last.register_full_backward_hook(lambda _layer, grads, _: (grads[0] * 3,))
        return super().loss(x)


class LatePenalty(Dropout):
    def loss(self, x):
        y = self(x.requires_grad_())
        if self.step != LATE:
            return y.mean()
        return torch.autograd.grad(y.sum(), x, create_graph=True)[0].square().mean()


class LatePenaltyAfterWrites(Model):
    def middle(self, h):
        return (h - self.mean).sin()

    def loss(self, x):
        y = self(x.requires_grad_())
        self.mean.data.mul_(0.5)
        if self.step != LATE:
            return y.mean()
        return torch.autograd.grad(y.sum(), x, create_graph=True)[0].square().mean()


class BackwardOnHost(Model):
    def middle(self, h):
        wide = F.interpolate(h[None, None], (6, 8), mode="bilinear", align_corners=True)
        return wide[0, 0, :3, :4] * h.sum().item()


class WrittenResult(Model):
    def middle(self, h):
        weights = h.softmax(1)
        weights.data.round_()
        return weights * h


class LateConstructors(Model):
    def middle(self, h):
        if self.step < LATE:
            return h * 2
        return h * torch.autograd.Variable(h.detach() + 1) * nn.Parameter(h.detach() + 2)


class HookOfUnusedResult(Model):
    def forward(self, x):
        return self.first(x).tanh(), self.last(x).sum()

    def loss(self, x):
        unused, y = self(x)
        unused.register_hook(lambda grad: grad * 2)
        return y


class LateTransforms(Model):
    def middle(self, h):
        if self.step < LATE:
            return h * 2
        h = torch.vmap(torch.sin)(h * 2)
        with torch.device(h.device):
            h = F.dropout(h, 0.2) + torch.rand(4)
        h = checkpoint(self.last, h * 2, use_reentrant=False)
        return checkpoint(self.last, h * 2, use_reentrant=True)


class DefaultDevice(Model):
    def middle(self, h):
        return F.dropout(h, 0.2) + torch.rand(4) * torch.tensor([2.0])

    def loss(self, x):
        with torch.device(x.device):
            return super().loss(x)


class Reverse(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, grad):
        return -grad


class OwnGradient(Model):
    def middle(self, h, apply=Reverse.apply):
        return apply(h * 2)


class Frozen(Model):
    def loss(self, x):
        self.first.requires_grad_(self.step >= LATE)
        return super().loss(x)


class TwoHeads(Model):
    def forward(self, x):
        self.first(x)
        return self.first(x).tanh().sum(), self.last(x).exp().sum(), self.norm(x).sum()

    def loss(self, x):
        one, other, _ = self(x)
        one.backward()
        return other


class TwoGraphsBehind(Model):
    def forward(self, a, b):
        return self.first(a).sin().sum(), self.last(b).sin().sum()

    def loss(self, x):
        if self.step < LATE:
            return sum(self(x, x * 2))
        one, other = self((x * self.norm.weight).exp(), (x + self.norm.bias).exp())
        one.backward()
        return other


class AssignedData(Model):
    def loss(self, x):
        y = super().loss(x)
        self.last.weight.data.mul_(0.5)
        self.last.weight.data = self.last.weight.data + 1
        return y


class BarrierBetween(Model):
    def middle(self, h):
        if self.step == LATE:
            anydevice.end_step()
        return F.dropout(h, 0.5)

    def loss(self, x):
        y = super().loss(x)
        anydevice.end_step()
        return y


class Autocast(Model):
    def middle(self, h):
        with torch.autocast("xla", enabled=False), torch.no_grad():
            scale = self.last(h.float())
        self.seen += [y := self.last(h), scale]
        return y * scale

    def loss(self, x):
        with torch.autocast("xla", torch.bfloat16):
            return self(x).float().square().mean()


def kinds_of(base):
    return [kind for one in base.__subclasses__() for kind in (one, *kinds_of(one))]


def train(kind):
    history.current = history.History()
    random.seed(0)
    anydevice.manual_seed(0)
    model = kind().to(anydevice.device())
    losses, replays = [], 0
    for model.step in range(STEPS):
        loss = model.loss(torch.randn(3, 4).to(anydevice.device()))
        replays += is_replayed(loss)
        loss.backward()
        with torch.no_grad():
            for weight in model.parameters():
                if weight.grad is not None:
                    weight -= 0.01 * weight.grad
        losses.append([loss.detach(), [weight.grad is None for weight in model.parameters()]])
        model.zero_grad()
        anydevice.end_step()
    draws = random.random(), torch.rand(()), torch.rand((), device=anydevice.device())
    return replays, (losses, model.state_dict(), model.seen, draws)


@pytest.mark.parametrize("kind", kinds_of(Model), ids=lambda kind: kind.__name__)
def test_training_is_as_when_traced(kind):
    with mock.patch.dict(os.environ, TPUPORT_REPLAY="0"):
        untouched, expected = train(kind)
    replays, actual = train(kind)
    # XLA may skip a rounding to bfloat16, and where it does so depends on the graph.
    error = 2**-8 if kind is Autocast else 1e-6
    torch.testing.assert_close(actual, expected, rtol=error, atol=error)
    assert untouched == 0
    assert replays > 0 or kind in (BuffersThatShareMemory, BarrierBetween)


def warmed(model, *inputs):
    model = model.to(anydevice.device())
    inputs = [x.to(anydevice.device()) for x in inputs]
    model(*inputs)
    return model, *inputs


def test_a_step_is_one_execution_and_the_second_is_the_last_to_compile(counts):
    layer = nn.TransformerEncoderLayer(8, 2, 8, batch_first=True)
    model = nn.Sequential(nn.Embedding(9, 8), layer, nn.BatchNorm1d(3)).to(anydevice.device())
    optimizer = torch.optim.AdamW(model.parameters())
    for step in range(5):
        if step == 2:
            counts()
        loss = model(torch.randint(9, (2, 3)).to(anydevice.device())).square().mean()
        assert is_replayed(loss) == (step > 0)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        anydevice.end_step()
    assert counts() == (0, 3, 0, [])


def test_a_run_with_checkpoints_replays_its_model(monkeypatch, tmp_path):
    monkeypatch.setenv("TPUPORT_CHECKPOINT_DIR", str(tmp_path))
    model, x = warmed(Model(), torch.ones(3, 4))
    assert is_replayed(model(x))


def test_a_resumed_run_replays_what_an_uninterrupted_one_does():
    def graph_at(step, model):
        model.step = step
        loss = model.loss(torch.ones(3, 4).to(anydevice.device()))
        return torch_xla._XLAC._get_graph_hash([loss])

    model = ChangingNumbers().to(anydevice.device())
    first, second, _ = (graph_at(step, model) for step in range(LATE))
    saved = json.dumps(history.describe())
    expected = graph_at(LATE, model)
    history.current = history.History()
    history.restore(json.loads(saved))
    assert graph_at(LATE, ChangingNumbers().to(anydevice.device())) == expected
    assert expected not in (first, second)


def test_a_backward_pass_frees_what_was_saved_and_notices_a_write():
    model, x = warmed(Model(), torch.ones(3, 4))
    loss = model(x).sum()
    assert is_replayed(loss)
    loss.backward()
    with pytest.raises(RuntimeError, match="a second time"):
        loss.backward()
    loss = model(x).sum()
    with torch.no_grad():
        model.last.weight.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_an_input_that_takes_the_result_in_place_is_freed():
    model, x = warmed(Model(), torch.ones(3, 4))
    y = x * model.norm.bias
    y += model(y)
    assert is_replayed(y)
    reference = weakref.ref(y)
    del y, model.hidden
    assert reference() is None


def test_garbage_that_holds_a_tensor_does_not_count_as_keeping_it():
    class Littering(Model):
        def middle(self, h):
            cycle = [h := h.sin()]
            cycle.append(cycle)
            del cycle
            self.seen = [[] for _ in range(self.step)]  # Enough of these start a collection.
            return h.cos()

    model, x = warmed(Littering(), torch.ones(3, 4))
    graphs = {torch_xla._XLAC._get_graph_hash([model(x)]) for model.step in (0, 5000)}
    assert len(graphs) == 1


def test_a_hook_of_an_unused_weight_is_not_called():
    model, x = warmed(TwoHeads(), torch.ones(3, 4))
    model.last.weight.register_hook(pytest.fail)
    model(x)[0].backward()
    assert model.first.weight.grad is not None


def test_an_error_comes_at_its_line_and_leaves_real_tensors():
    class Mismatch(Model):
        def middle(self, h):
            return h + (torch.ones(5, device=h.device) if self.step else 1)

    model, x = warmed(Mismatch(), torch.ones(3, 4))
    expected, model.step = model.hidden, 1
    with pytest.raises(RuntimeError) as caught:
        model(x)
    assert any(entry.name == "middle" for entry in caught.traceback)
    assert type(model.hidden) is torch.Tensor
    torch.testing.assert_close(copy.copy(model.hidden.detach()), expected)


def test_a_position_out_of_range_is_reported_with_its_line():
    class Lookup(Model):
        def forward(self, x):
            return F.embedding(x, self.first.weight).sin()

    model, x = warmed(Lookup(), torch.tensor([1]))
    line = Lookup.forward.__code__.co_firstlineno + 1
    try:
        was_replayed = is_replayed(y := model(x + 3))
        with pytest.raises(IndexError, match=f"test_replayed_models.py, line {line};"):
            y.cpu()
        assert was_replayed
    finally:
        recorder.xla_backend().checks.error = None


def test_a_model_that_calls_compiled_code_is_traced_and_its_layers_are_replayed():
    scripted = torch.jit.CompilationUnit("def double(x):\n    return x * 2\n").double

    class Scripted(Model):
        def middle(self, h):
            return scripted(h)

    model = Scripted()
    model.first = nn.Sequential(nn.Linear(4, 4), nn.ReLU())
    model, x = warmed(model, torch.ones(3, 4))
    expected = model.hidden
    assert is_replayed(model(x))
    torch.testing.assert_close(model.hidden, expected)


def test_a_tensor_that_another_thread_takes_too_early_is_refused():
    class Threaded(Model):
        def middle(self, h):
            if self.step:
                handed.put(h)  # This queue is compiled code, which nothing can wrap.
            return result.result() if self.step else h

    model, x = warmed(Threaded(), torch.ones(3, 4))
    model.step, handed = 1, queue.SimpleQueue()
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(lambda: handed.get(timeout=60).sin())
        with pytest.raises(RuntimeError, match="TPUPORT_REPLAY=0"):
            model(x)

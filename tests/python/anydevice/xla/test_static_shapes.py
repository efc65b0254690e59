import operator

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import rnn

from tpuport import anydevice

S = np.s_
INDICES = [
    2,
    -1,
    np.int64(1),
    S[1:3],
    S[-3:99],
    S[::2],
    S[3:1],
    S[1, 1:],
    S[..., -2],
    S[None, :, 1],
]
REDUCTIONS = {
    "mean": lambda p, t: (p - t).pow(2).mean(),
    "sum": lambda p, t: torch.sum(1 - torch.log(p.abs()) / t),
    "centred": lambda p, t: (t.log() * (p - p.mean())).square().mean(),
    "accuracy": lambda p, t: (p > t).float().mean() + p.sum(),
    "mse": F.mse_loss,
    "l1": nn.L1Loss(reduction="sum"),
    "smooth l1": lambda p, t: F.smooth_l1_loss(p, t, beta=0.3),
    "either": lambda p, t: ((p > 0) ^ (t > 0.5)).sum() * (+p).sum(),
    "huber": nn.HuberLoss(delta=0.4),
    "bce": lambda p, t: F.binary_cross_entropy(p.sigmoid(), t),
    "logits": lambda p, t: F.binary_cross_entropy_with_logits(p, t, pos_weight=t.mean().detach()),
}


@pytest.mark.parametrize("index", [*INDICES, [0, 2], True], ids=str)
def test_take_is_indexing(index, agrees):
    agrees(lambda x: anydevice.sliced(x)[index], torch.randn(4, 3, 2))


@pytest.mark.parametrize("index", [4, -5, (0, 0)])
def test_take_raises_as_indexing_does(index):
    with pytest.raises(IndexError):
        anydevice.sliced(anydevice.FloatTensor(4))[index]


def test_positions_and_exponents_share_one_graph(counts):
    host = torch.rand(9, 5)
    x = anydevice.to_device(host)
    for i in range(4):
        y = anydevice.ready(anydevice.power(anydevice.sliced(x)[i : i + 3, i], i / 2))
        torch.testing.assert_close(y.cpu(), host[i : i + 3, i] ** (i / 2))
    assert counts().compiles == 1


@pytest.mark.parametrize("exponent", [0, 1, 2, 3.0, 1.5])
def test_power_at_zero_and_below(exponent, agrees):
    agrees(lambda x: anydevice.power(x, exponent), torch.tensor([-2.0, 0.0, 0.5]))


def test_power_s_types(agrees):
    def powers(x, n):
        pairs = [(1.5, x), (n, 2), (n, 0.5), (x.detach().bfloat16(), 2.0)]
        return [anydevice.power(*pair) for pair in pairs]

    agrees(powers, torch.tensor([1.0, 2.0]), torch.tensor([3, 4]))


def masked(reduce, select=anydevice.select):
    def loss(p, t):
        return reduce(select(p, t > 0), select(t, t > 0))

    return loss


@pytest.mark.parametrize("name", REDUCTIONS)
def test_masked_loss_is_static_and_ignores_nan(name, agrees, counts):
    target = torch.rand(3, 4).masked_fill(torch.rand(3, 4) < 0.4, torch.nan)
    agrees(masked(REDUCTIONS[name]), torch.randn(3, 4), target)
    assert not counts().fallbacks


@pytest.mark.parametrize("rows", [3, 1])
def test_masked_select_broadcasts_and_is_static(rows, agrees, counts):
    def loss(x, weight):
        return anydevice.masked_select(x, weight > 0).square().mean()

    agrees(loss, torch.randn(3, 4), torch.tensor([1, -1, 1, 0]).repeat(rows, 1))
    assert not counts().fallbacks


def test_positions_on_the_device_are_not_read(agrees, counts):
    def rows(x, places):
        y, picked = x * 1, []
        for i in range(3):
            picked.append(anydevice.sliced(x, copy=True)[i, places[i]])
            anydevice.sliced(y)[i, places[i] :] = 0
            anydevice.sliced(y)[i, : places[i], 1] = 2
            anydevice.sliced(y)[i, places[i], 0] = 5
        return y, picked

    x, places = torch.randn(3, 4, 2), torch.tensor([0, 3, -2])
    agrees(rows, x, places)
    counts()
    rows(anydevice.to_device(x), anydevice.to_device(places))
    assert counts().transfers == 0


def test_a_mask_of_numpy_s_shares_one_graph(counts):
    host = torch.randn(3, 4)
    x = anydevice.to_device(host)
    for as_index, limit in ((np.where, 3), (np.where, 7), (np.asarray, 9)):
        index = as_index(np.arange(12).reshape(3, 4) < limit)
        loss = F.l1_loss(anydevice.select(x, index), anydevice.select(x * 2, index))
        torch.testing.assert_close(anydevice.ready(loss).cpu(), host[index].abs().mean())
    assert counts().compiles == 1


def test_positions_that_repeat_are_no_mask(agrees):
    agrees(lambda x: anydevice.select(x, (np.array([2, 0, 0]),)).sum(), torch.randn(3))


def test_empty_selection(agrees):
    agrees(masked(REDUCTIONS["mean"]), torch.randn(3, 4), torch.zeros(3, 4))


@pytest.mark.parametrize("reduction", ["mean", "sum"])
def test_masked_classification(reduction, agrees, counts):
    def loss(scores, labels, weight):
        mask = labels >= 0
        scores, labels = anydevice.select(scores, mask), anydevice.select(labels, mask)
        weight = weight.detach()
        return F.cross_entropy(
            scores, labels, weight, reduction=reduction, label_smoothing=0.1
        ).sum()

    agrees(loss, torch.randn(2, 3, 4), torch.tensor([[0, -1, 3], [-1, 2, 2]]), torch.rand(4))
    assert not counts().fallbacks


@pytest.mark.parametrize(
    "use",
    [
        lambda p, t: (p * t).max() + len(p) + p.shape[0],
        lambda p, t: torch.cat([p, t.exp()]),
        lambda p, t: p * torch.arange(len(p), device=p.device),
        lambda p, t: (p.mul_(2), p + t)[1].mean(0),
    ],
)
def test_other_uses_get_the_real_selection(use, agrees):
    agrees(masked(use), torch.randn(3, 4), torch.randn(3, 4))


@pytest.mark.parametrize("other", [[0, 1, 1, 0, 0], [0, 0, 0, 1, 0], [1, 0, 0, 0, 1]])
def test_selections_by_other_masks_pair_up_by_rank(agrees, counts, other):
    def pairs(x, y, labels, a, b):
        first, second = anydevice.select(x, a), anydevice.select(y, b)
        losses = [(first * second).sum(), (second - first).square().mean()]
        if sum(other) == 2:
            losses.append(F.cross_entropy(first, anydevice.select(labels, b)))
        anydevice.assign(x := x * 1, a, second)
        return losses, x

    masks = torch.tensor([1, 0, 0, 1]).bool(), torch.tensor(other).bool()
    agrees(pairs, torch.randn(4, 3), torch.randn(5, 3), torch.tensor([0, 1, 2, 1, 0]), *masks)
    assert not counts().fallbacks


def test_a_moving_slice_is_a_view_that_shares_one_graph(counts):
    def walk(bank, weight):
        for start in (0, 2, 4, 6):
            view, row = anydevice.sliced(bank)[start : start + 2], anydevice.sliced(bank)[start]
            bank.add_(1)
            view.t().mul_(2)
            torch.nn.init.constant_(row[:1], 7)
            (anydevice.sliced(weight)[start : start + 2] * view.clone()).sum().backward()
            del view, row
            anydevice.end_step()
            yield counts().compiles
        yield bank.cpu(), weight.grad.cpu()

    *_, expected = walk(torch.arange(24.0).view(8, 3), torch.ones(8, 3, requires_grad=True))
    bank, weight = map(anydevice.to_device, (torch.arange(24.0).view(8, 3), torch.ones(8, 3)))
    *compiles, actual = walk(bank, weight.requires_grad_())
    torch.testing.assert_close(actual, expected)
    assert compiles[2:] == [0, 0]


def test_without_copy_a_position_on_the_device_gives_a_view():
    x = anydevice.FloatTensor([1, 2, 3])
    anydevice.sliced(x)[anydevice.LongTensor([1])[0]].add_(5)
    assert x.tolist() == [1, 7, 3]


@pytest.mark.parametrize(
    "value", [lambda x, m: 0.5, lambda x, m: x[0] * 2, lambda x, m: anydevice.select(x, m).log()]
)
def test_assign(value, agrees, counts):
    def write(x):
        mask = (x > 0).all(1)
        anydevice.assign(x, mask, value(x, mask))
        return x

    agrees(write, torch.tensor([[1.0, 2.0], [0.0, 3.0], [4.0, 5.0]]))
    assert not counts().fallbacks


def test_buckets():
    lengths = [0, 1, 64, 65, 512, 513, 1024, 1025]
    assert list(map(anydevice.bucket, lengths)) == [0, 64, 64, 128, 512, 640, 1024, 1280]
    assert [anydevice.bucket(n, limit=77) for n in (10, 70, 80)] == [64, 77, 80]


def test_pad_sequence_only_adds_padding():
    rows = [torch.ones(3, 2, dtype=torch.long), torch.ones(5, 2, dtype=torch.long)]
    filler = [torch.zeros(64, 2, dtype=torch.long)]
    assert torch.equal(anydevice.pad_sequence(rows), rnn.pad_sequence(rows + filler)[:, :2])
    left = anydevice.pad_sequence(rows, True, -100, padding_side="left")
    assert torch.equal(left, rnn.pad_sequence(rows + filler, True, -100, "left")[:2])


class Packed(nn.Module):
    def __init__(self, layer, total_length=None, between=operator.pos):
        super().__init__()
        self.layer, self.total_length, self.between = layer, total_length, between

    def forward(self, x, lengths=(2, 3, 1)):
        packed = rnn.pack_padded_sequence(x, lengths, batch_first=True, enforce_sorted=False)
        self.between(packed.data)
        output, hidden = self.layer(packed)
        padded, _ = rnn.pad_packed_sequence(output, True, -1.0, self.total_length)
        return padded, hidden, output.data


@pytest.mark.parametrize(
    "build",
    [
        lambda: Packed(nn.LSTM(2, 3, 2, bidirectional=True, proj_size=2)),
        lambda: Packed(nn.GRU(2, 2, bias=False), total_length=6),
        lambda: Packed(nn.RNN(2, 2), between=torch.Tensor.neg_),
    ],
)
def test_packed_sequences_agree(build, agrees):
    agrees(build(), torch.randn(3, 4, 2))


def test_packed_lengths_do_not_recompile(counts):
    model, x = anydevice.to_device(Packed(nn.GRU(2, 2), 4)), anydevice.FloatTensor(3, 4, 2).zero_()
    for lengths in [(1, 2, 3), (4, 4, 1), (2, 1, 1), (3, 4, 2)]:
        counts()
        model(x, lengths)[0].sum().backward()
        anydevice.end_step()
    assert counts().compiles == 0


@pytest.mark.parametrize(
    ("index", "shape"),
    [(2, (3,)), (-1, (1, 1, 3)), (slice(1, 3), (2, 1)), ((..., 1), (4,)), ((2, None, 0), ())],
)
def test_a_written_slice_agrees_with_the_cpu(index, shape, agrees):
    def write(x, value):
        anydevice.sliced(x)[index] = value
        anydevice.sliced(x)[index] += 2
        anydevice.sliced(x)[0, 0] = 7
        return x

    agrees(write, torch.randn(4, 3), torch.randn(shape))


def test_writing_at_each_place_takes_one_graph(counts):
    buffer = torch.zeros(5, 2).to(anydevice.device())
    for step in range(5):
        anydevice.sliced(buffer)[step] = torch.full((2,), step).to(buffer.device)
        anydevice.end_step()
    assert counts().compiles == 1
    assert buffer[:, 0].tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_a_loss_of_selections_is_a_real_tensor_also_with_byte_labels(reduction, agrees):
    def loss(scores, labels):
        kept = (anydevice.select(part, labels > 0) for part in (scores, labels))
        result = nn.CrossEntropyLoss(reduction=reduction)(*kept)
        assert torch.is_tensor(result)
        return result

    agrees(loss, torch.randn(4, 3), torch.tensor([0, 2, 1, 0], dtype=torch.uint8))


def test_numpy_s_numbers_scale_a_selection(agrees):
    agrees(lambda x: (np.float32(2) * anydevice.select(x, x > 0)).mean(), torch.randn(6))


def test_inside_a_transform_the_helpers_are_the_plain_expressions(agrees):
    def energy(x):
        return anydevice.power(anydevice.sliced(x)[1], 2).sum()

    def density(x):
        return torch.distributions.Normal(x, 1.0).log_prob(x * 2)

    agrees(torch.func.grad(energy), torch.randn(3, 2))
    agrees(torch.vmap(energy), torch.randn(3, 2))
    agrees(torch.vmap(density), torch.randn(3, 2))

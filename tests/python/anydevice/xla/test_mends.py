import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tpuport import anydevice


def trained_norm():
    norm = nn.BatchNorm1d(3)
    norm(torch.randn(8, 3) * 2 + 1)
    return norm.eval()


LAYERS = {
    "elu": lambda: nn.ELU(0.7),
    "elu in place": lambda: nn.ELU(0.7, inplace=True),
    "selu": lambda: torch.selu,
    "selu in place": lambda: nn.SELU(inplace=True),
    "celu": lambda: nn.CELU(0.5),
    "batch norm": lambda: nn.BatchNorm1d(3),
    "cumulative batch norm": lambda: nn.BatchNorm1d(3, momentum=None, affine=False),
    "shared batch norm": lambda: nn.Sequential(*[nn.BatchNorm1d(3), nn.Tanh()] * 2),
    "frozen batch norm": trained_norm,
    "instance norm": lambda: nn.InstanceNorm2d(4, affine=True, track_running_stats=True),
    "gru": lambda: nn.GRU(2, 2),
    "largest magnitude": lambda: lambda x: x.norm(float("inf")),
    "smallest magnitude": lambda: lambda x: torch.linalg.vector_norm(x, -float("inf"), 1, True),
    "extremes of all": lambda: lambda x: (x.amax(), x.amin(), x.amax(1), x.nansum()),
    "mixed where": lambda: lambda x: torch.where(x > 0, x.detach().bfloat16(), x),
    "euclidean norm": lambda: lambda x: x.norm(dim=1),
    "count": lambda: lambda x: (x + 1, x.relu().count_nonzero(), x.relu().count_nonzero((0, 1))),
    "running count": lambda: lambda x: (x + 1, (x > 0).cumsum(1), x.cumsum(1)),
    "fill from the end": lambda: lambda x: x.index_fill(1, torch.tensor([-1]).to(x.device), 2.0),
    "dilated pool": lambda: nn.MaxPool2d((2, 1), dilation=2),
    "plain pool": lambda: nn.MaxPool2d(2),
}
FALLBACKS = {
    "huber": lambda x: F.huber_loss(x, x.flip(0) * 2, delta=0.5),
    "huber elements": lambda x: F.huber_loss(x, x.flip(0) * 2, reduction="none"),
    "glu": F.glu,
    "weight norm": lambda x: torch._weight_norm(x, x[:, :1, :1], 0),
    "nansum": lambda x: x.masked_fill(x > 1, torch.nan).nansum(1),
    "aminmax": lambda x: (x + 1, *x.detach().aminmax(), *x.detach().aminmax(dim=1, keepdim=True)),
    "logaddexp": lambda x: torch.logaddexp(x.masked_fill(x > 1, -torch.inf), x.flip(0) * 40),
    "logit": lambda x: x.sigmoid().logit(0.1),
    "unfold and fold": lambda x: F.fold(F.unfold(x[None], 2, 1, 1) * 2, (3, 2), 2, 1, 1),
    "grid sample": lambda x: F.grid_sample(x[None], x[None] / 2, align_corners=False),
    "masked write": lambda x: x.index_put_((x[..., 0] > 0,), torch.tensor(3.0)),
    "indexed write": lambda x: x.index_put_((x[0, 0].argmax()[None],), torch.tensor(3.0)),
    "adaptive pool": lambda x: F.adaptive_avg_pool2d(x, (2, 5)),
    "even adaptive pool": lambda x: F.adaptive_avg_pool2d(x, (3, 1)),
    "nearest 1-d": lambda x: F.interpolate(x, scale_factor=2.5),
    "linear": lambda x: F.interpolate(x, 5, mode="linear", align_corners=True),
    "fractional nearest": lambda x: F.interpolate(x[None], scale_factor=1.9),
    "fractional bilinear": lambda x: F.interpolate(x[None], scale_factor=1.7, mode="bilinear"),
    "bicubic": lambda x: F.interpolate(x[None], (7, 3), mode="bicubic"),
    "antialiased": lambda x: F.interpolate(x[None], (2, 3), mode="bicubic", antialias=True),
    "trilinear": lambda x: F.interpolate(x[None, None], (3, 5, 4), mode="trilinear"),
}


@pytest.mark.parametrize("name", LAYERS)
def test_layer_agrees_with_the_cpu(name, agrees):
    agrees(LAYERS[name](), 2 * torch.randn(4, 3, 2))


@pytest.mark.parametrize("name", FALLBACKS)
def test_operator_stays_on_the_device(name, agrees, counts):
    agrees(FALLBACKS[name], 2 * torch.randn(4, 3, 2))
    assert not counts().fallbacks


@pytest.mark.parametrize("norm", [nn.LayerNorm([3, 2]), nn.GroupNorm(1, 3), nn.GroupNorm(3, 3)])
def test_a_norm_ignores_a_large_shift(norm, agrees):
    x = (torch.randn(4, 3, 2) * 8).round() / 2  # which float32 holds exactly beside 128
    x = x - x.flip(2)
    agrees(nn.Sequential(Shift(128), norm), x, reference=nn.Sequential(Shift(0), norm))


class Shift(nn.Module):
    def __init__(self, by):
        super().__init__()
        self.by = by

    def forward(self, x):
        return x + self.by


def test_batch_norm_far_from_zero(agrees):
    def normalise(x):
        return F.batch_norm(x, None, None, training=True)

    x = torch.tensor([[0.0], [1.0], [3.0], [0.0]])
    agrees(lambda x: normalise(x + 8192), x, reference=normalise)


def test_batch_norm_in_bfloat16_and_twice_in_a_step():
    host, x = nn.BatchNorm1d(3), torch.randn(4, 3)
    norm = anydevice.half(anydevice.to_device(nn.BatchNorm1d(3)))
    narrow = anydevice.half(anydevice.to_device(x))
    (host(x) * host(x + 1)).sum().backward()
    (norm(narrow) * norm(narrow + 1)).sum().backward()
    anydevice.end_step()
    for actual, expected in zip(norm.state_dict().values(), host.state_dict().values()):
        torch.testing.assert_close(actual.cpu().to(expected.dtype), expected, atol=0.02, rtol=0)


def test_attention_under_autocast_takes_mixed_inputs():
    q, k, v = torch.randn(3, 1, 2, 4, 8)
    expected = F.scaled_dot_product_attention(q, k, v, is_causal=True, scale=0.3)
    q, k, v = (anydevice.to_device(x) for x in (q, k, v.bfloat16()))
    with anydevice.autocast("cuda"):
        actual = F.scaled_dot_product_attention(q, k, v, is_causal=True, scale=0.3)
    assert actual.dtype == torch.bfloat16
    torch.testing.assert_close(actual.float().cpu(), expected, atol=0.03, rtol=0.03)


def test_autocast_widens_what_cuda_s_does():
    wide = anydevice.to_device(torch.ones(2, 2))
    narrow, index = wide.bfloat16(), wide.long()
    with anydevice.autocast("cuda"):
        results = [narrow.exp(), narrow.sum(), narrow.norm(), narrow.cumsum(0)]
        results += [torch.tensordot(narrow, wide), wide.scatter_add(0, index, narrow)]
        assert (index.sum().dtype, (wide @ wide).dtype) == (torch.int64, torch.bfloat16)
    assert {x.dtype for x in results} == {torch.float32}
    assert [x.max().item() for x in results] == pytest.approx([2.7182817, 4, 2, 2, 4, 3])


def test_clipping_accepts_foreach(counts):
    weight = torch.zeros(2, device=anydevice.device(), requires_grad=True)
    weight.grad = anydevice.FloatTensor([3, 4])
    norm = nn.utils.clip_grad_norm_([weight], 1.0, foreach=True)
    anydevice.end_step()
    assert counts()[1:] == (1, 0, [])
    assert [norm.item(), *weight.grad.tolist()] == pytest.approx([5, 0.6, 0.8])


def test_averaging_and_distributions_read_nothing(counts):
    model = anydevice.to_device(nn.Linear(1, 1, bias=False))
    average = torch.optim.swa_utils.AveragedModel(model, device=anydevice.device())
    for value in (1.0, 2.0, 6.0):
        counts()
        nn.init.constant_(model.weight, value)
        average.update_parameters(model)
        torch.distributions.Normal(model.weight, model.weight).log_prob(model.weight)
        anydevice.end_step()
    assert counts().transfers == 0
    assert average.module.weight.item() == pytest.approx(3)


@pytest.mark.parametrize("right", [False, True])
def test_searching_sorted_rows_stays_on_the_device(right, agrees, counts):
    rows = torch.tensor([[1, 2, 2, 5], [0, 0, 3, 9]])
    values = torch.tensor([[0, 2, 7], [0, 3, 4]])
    agrees(lambda w, a, v: w * torch.searchsorted(a, v, right=right), torch.ones(1), rows, values)
    agrees(lambda w, a, v: w * torch.bucketize(v, a[0], right=right), torch.ones(1), rows, values)
    assert counts().fallbacks == []


def test_an_average_of_a_copy_leaves_the_source_alive():
    student, teacher = (nn.Linear(2, 2).to(anydevice.device()) for _ in range(2))
    teacher.load_state_dict(student.state_dict())
    for _ in range(2):
        teacher.weight.data.mul_(2)
        anydevice.end_step()
    assert torch.equal(teacher.weight.cpu(), 4 * student.weight.cpu())


def test_a_deep_copy_that_is_read_at_once_outlives_the_next_update():
    model = nn.BatchNorm1d(2).to(anydevice.device())
    anydevice.end_step()
    best = [*copy.deepcopy(model).parameters(), *copy.deepcopy(model.state_dict()).values()]
    read = [tensor.tolist() for tensor in best]
    for _ in range(2):
        with torch.no_grad():
            for tensor in (*model.parameters(), *model.buffers()):
                tensor.add_(1)
        anydevice.end_step()
    assert [tensor.tolist() for tensor in best] == read
    assert model.weight.tolist() == [3, 3]


def test_lbfgs_takes_the_cpu_s_path_with_one_graph_an_evaluation(counts):
    def fit(device):
        torch.manual_seed(0)
        model, x = nn.Linear(3, 1).to(device), torch.randn(8, 3).to(device)
        optimizer = torch.optim.LBFGS(model.parameters(), max_iter=3, line_search_fn="strong_wolfe")

        def closure():
            optimizer.zero_grad()
            loss = (model(x).tanh() - x[:, :1]).square().mean()
            loss.backward()
            return loss

        optimizer.step(closure)
        optimizer.load_state_dict(optimizer.state_dict())
        loss = optimizer.step(closure)
        return [loss.detach().cpu(), model.weight.detach().cpu()]

    torch.testing.assert_close(fit(anydevice.device()), fit("cpu"), rtol=1e-3, atol=1e-4)
    assert counts().compiles <= 4


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_halves_are_added_up_in_float32(dtype):
    x = torch.tensor([[2048.0] + [1.0] * 31], dtype=dtype)
    for reduce in (torch.sum, torch.mean, lambda x: x.sum(1, True), lambda x: x.mean(-1)):
        torch.testing.assert_close(reduce(x.to("xla")).cpu(), reduce(x), rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(3,), (2, 3), (2, 3, 2)])
@pytest.mark.parametrize("reduction", ["sum", "mean"])
def test_a_batch_without_labels_has_a_gradient_of_zero(shape, reduction, agrees):
    def loss(scores, labels):
        return F.cross_entropy(scores, labels, reduction=reduction) / (labels >= 0).sum()

    scores = torch.randn(shape)
    agrees(loss, scores, torch.full_like(scores.argmax(min(len(shape) - 1, 1)), -100))


@pytest.mark.parametrize("size", [(2,), (1, -1)])
def test_a_write_through_an_expanded_view_is_exact(size):
    x = anydevice.FloatTensor([2.0**30, torch.inf])
    x.expand(size).fill_(0.25)
    assert x.tolist() == [0.25, 0.25]

"""A seed decides every draw on the device."""

import collections

import pytest
import torch

from tpuport import anydevice


def test_a_permutation_follows_the_seed():
    def draw(seed):
        torch.manual_seed(seed)
        return torch.randperm(300, device=anydevice.device()).tolist()

    assert draw(0) == draw(0) != draw(1)
    assert sorted(draw(0)) == list(range(300))
    assert torch.randperm(3, dtype=torch.int32, device=anydevice.device()).dtype is torch.int32


def test_each_permutation_is_as_likely():
    torch.manual_seed(0)
    seen = collections.Counter()
    for _ in range(600):
        order = torch.randperm(3, device=anydevice.device())
        anydevice.end_step()
        seen[tuple(order.tolist())] += 1
    assert len(seen) == 6
    assert all(65 < count < 135 for count in seen.values())


@pytest.mark.parametrize("devices", [None, [0], [torch.device("xla", 0)]])
def test_a_seed_inside_fork_rng_stays_inside(devices):
    def draw():
        return torch.rand((), device=anydevice.device()).item()

    torch.manual_seed(0)
    expected = [draw(), draw()]
    torch.manual_seed(0)
    outside, inside = [], []
    for _ in expected:
        with torch.random.fork_rng(devices):
            torch.manual_seed(5)
            inside.append(draw())
        outside.append(draw())
    assert outside == expected
    assert inside[0] == inside[1]

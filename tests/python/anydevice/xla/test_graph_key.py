"""Graphs that differ only in which tensor an operation takes must not share a compilation."""

import itertools
import runpy
from pathlib import Path

import pytest
import torch

from tpuport import anydevice
from tpuport.anydevice._xla_fixes import native_library


@pytest.mark.parametrize("prepare", [torch.Tensor.clone, torch.exp], ids=["inputs", "results"])
def test_each_choice_of_operands_gives_its_own_result(prepare):
    def compute(values, picks):
        parts = [prepare(x) for x in values]
        return parts[0] / parts[1] + parts[picks[0]] * parts[picks[1]]

    host = [torch.tensor([2.0]), torch.tensor([3.0])]
    device = [x.to(anydevice.device()) for x in host]
    for picks in itertools.product(range(2), repeat=2):
        assert compute(device, picks).item() == pytest.approx(compute(host, picks).item())


def test_a_loop_that_picks_among_equal_layers_trains_as_on_the_host():
    def train(device):
        torch.manual_seed(0)
        layers = torch.nn.ModuleList(torch.nn.Linear(2, 2) for _ in range(2)).to(device)
        optimizer = torch.optim.SGD(layers.parameters(), lr=0.1)
        for pick in (0, 1, 1, 0):
            first, second = (layer(torch.ones(2).to(device)) for layer in layers)
            ((first / second.exp()) * (first, second)[pick]).sum().backward()
            optimizer.step()
            optimizer.zero_grad()
            anydevice.end_step()
        return [weight.detach().cpu() for weight in layers.parameters()]

    torch.testing.assert_close(train(anydevice.device()), train("cpu"))


def test_the_same_work_on_other_tensors_is_compiled_once(counts):
    a, b = (torch.tensor([x] * 3).to(anydevice.device()) for x in (2.0, 5.0))
    assert (a / b - a).cpu()[0] == pytest.approx(-1.6)
    assert (b / a - b).cpu()[0] == pytest.approx(-2.5)
    assert counts().compiles == 1


def test_the_library_was_built_from_the_present_source():
    digest = runpy.run_path(Path(__file__).parents[4] / "scripts/native.py")["source_digest"]()
    assert digest == native_library.SOURCE_SHA256, "run scripts/native.py"

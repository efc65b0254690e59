import pytest
import torch
from accelerate import Accelerator
from safetensors.torch import load_file
from torch.utils.data import DataLoader


def test_a_launchers_settings_give_one_device_and_bfloat16(monkeypatch):
    launch = {
        "LOCAL_RANK": "0",
        "ACCELERATE_MIXED_PRECISION": "fp16",
        "ACCELERATE_USE_FSDP": "true",
    }
    for name, value in launch.items():
        monkeypatch.setenv(name, value)
    accelerator = Accelerator()
    layer = accelerator.prepare(torch.nn.Linear(2, 2))

    assert (accelerator.num_processes, accelerator.scaler) == (1, None)
    with accelerator.autocast():
        assert (layer.weight @ layer.weight).dtype == torch.bfloat16
    assert (layer.weight.device.type, layer.weight.dtype) == ("xla", torch.float32)


def test_a_loader_ends_each_step_and_passes_errors_on(counts):
    def collate(numbers):
        return torch.tensor([2.0 / (5 - number) for number in numbers])

    totals = []
    with pytest.raises(ZeroDivisionError):
        totals.extend(
            x.sum() for x in Accelerator().prepare(DataLoader(range(8), collate_fn=collate))
        )
    assert counts()[:2] == (1, 4)


def test_saved_state_holds_every_weight_and_loads_again(tmp_path):
    accelerator = Accelerator()
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))
    model, optimizer = accelerator.prepare(model, torch.optim.Adam(model.parameters()))

    def step():
        accelerator.backward(model(torch.ones(2, device=accelerator.device)).sum())
        optimizer.step()
        optimizer.zero_grad()
        return {name: weight.cpu() for name, weight in model.state_dict().items()}

    first = step()
    accelerator.save_state(tmp_path)
    second = step()
    accelerator.load_state(tmp_path)

    torch.testing.assert_close(load_file(tmp_path / "model.safetensors"), first)
    assert torch.load(tmp_path / "optimizer.bin")["state"][0]["exp_avg"].is_cpu
    torch.testing.assert_close(step(), second)

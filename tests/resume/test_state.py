"""What is saved is decided at run time, and what cannot be restored is refused."""

from signal import SIGKILL, SIGTERM

import pytest

from resume.test_exactness import check_resumes

HIDDEN_WRITES = """import functools, numpy as np, torch
torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
model = torch.nn.Linear(2, 1).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
small, large, shared = torch.zeros(2), torch.zeros(99_999), torch.zeros(99_999)
order = list(range(5000))
view = shared.numpy()
grow = functools.partial(np.add, view, 0.25, out=view)
sobol = torch.quasirandom.SobolEngine(2)
def count():
    count.calls += 1
count.calls = 0
for step in range(9):
    x = small + large[-2:] + shared[:2] + order[7] + sobol.draw()[0] + count.calls
    model(x.to(device) / 9).square().sum().backward()
    optimizer.step()
    optimizer.zero_grad()
    torch.nn.init.normal_(tensor=small)
    large.data[-1] += 1
    grow()
    count()
    list.__setitem__(order, 7, step)
print("done")
"""
SHUFFLED_DATA = """import torch
torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
model = torch.nn.Linear(256, 1).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
data, rows = torch.randn(4000, 256), [(torch.randn(256), 1.0) for _ in range(2000)]
for epoch in range(3):
    shuffled = data[torch.randperm(4000)]
    for start in range(0, 4000, 1000):
        x = shuffled[start:start + 1000] + rows[start // 2][0]
        model(x.to(device)).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
print("done")
"""
WORKERS = """import numpy as np, torch
from torch.utils.data import DataLoader
torch.manual_seed(0)
np.random.seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
class Noisy(torch.utils.data.Dataset):
    def __init__(self):
        self.rng, self.epoch = np.random.default_rng(0), 0
    def __len__(self):
        return 12
    def __getitem__(self, index):
        return torch.randn(2) + self.rng.normal() + np.random.rand() + index + self.epoch
def loader(workers=2):
    return DataLoader(data, 4, shuffle=True, num_workers=workers, persistent_workers=workers > 0)
def train(x):
    model(x.to(device) / 9).square().sum().backward()
    optimizer.step()
    optimizer.zero_grad()
model = torch.nn.Linear(2, 1).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
data, total = Noisy(), 0
"""
USES_OF_WORKERS = {
    "with validation": """training, validation = loader(), loader(1)
for epoch in range(4):
    data.epoch = epoch
    for x in training:
        train(x)
    total += sum(x.sum().item() for x in validation)
""",
    "made in each epoch": """for epoch in range(4):
    for x in loader(1):
        train(x)
""",
    **{
        f"started again, with {workers}": f"""training = loader({workers})
batches = iter(training)
for step in range(12):
    try:
        x = next(batches)
    except StopIteration:
        batches = iter(training)
        x = next(batches)
    train(x)
"""
        for workers in (0, 1)
    },
}


@pytest.fixture
def port(tpuport, write_files, tmp_path):
    def run(source):
        write_files({"train.py": source})
        tpuport("port")
        return tmp_path / "train.py"

    return run


def largest(folder):
    return max(path.stat().st_size for path in folder.glob("*.ckpt"))


def test_writes_that_no_analysis_sees_are_saved(cpu, port, folder):
    check_resumes(cpu, folder, port(HIDDEN_WRITES))


def test_the_data_set_is_not_saved(cpu, ported, folder):
    assert cpu.run(ported / "large_dataset.py", folder=folder, minutes=0).status == 0
    assert largest(folder) < 1_000_000


def test_nor_is_a_copy_that_each_epoch_shuffles(cpu, port, folder):
    path = port(SHUFFLED_DATA)
    for kill in ([SIGTERM, 2], [SIGKILL, 5]):
        cpu.run(path, folder=folder, minutes=0, kill=kill)
        assert largest(folder) < 200_000
    assert cpu.run(path, folder=folder).weights == cpu.run(path).weights


def test_data_without_a_seed_is_made_again_as_it_was(cpu, script, folder):
    path = script("""
import numpy
print(numpy.random.default_rng().random(), numpy.random.RandomState().rand(), flush=True)
for i in anydevice.resumable(range(4), state=lambda: model):
    step()
""")
    first = cpu.run(path, folder=folder, kill=[SIGTERM, 2])
    assert cpu.run(path, folder=folder).output == first.output != cpu.run(path).output


@pytest.mark.parametrize(
    "loop", ["range(4), state=lambda: (model, data)", "data, state=lambda: model"]
)
def test_other_data_is_refused(cpu, script, folder, loop):
    path = script(f"""
import os
data = torch.full((4, 99_999), float(os.environ["VALUE"]))
for i in anydevice.resumable({loop}):
    step()
""")
    cpu.run(path, folder=folder, kill=[SIGTERM, 2], env={"VALUE": 1})
    refused = cpu.run(path, folder=folder, env={"VALUE": 2})
    assert refused.status == 1
    assert "before the interruption. Use the earlier data" in refused.errors


def test_state_that_cannot_be_saved_is_refused_unless_it_is_left_alone(cpu, script, folder):
    path = script("""
import packaging.version
numbers, unused, version = iter(range(9)), iter(range(9)), packaging.version.Version("1")
for i in anydevice.resumable(range(4), state=lambda: (model, unused, version, numbers)):
    step()
    next(numbers)
""")
    ended = cpu.run(path, folder=folder, kill=[SIGTERM, 2])
    refused = cpu.run(path, folder=folder)

    assert ended.errors.count("warning") == 1
    assert refused.status == 1
    assert "`numbers` is an iterator without anydevice.tracked" in refused.errors
    assert cpu.run(path, folder=folder, env={"TPUPORT_RESUME_ANYWAY": 1}).backwards == 2


def test_a_persistent_worker_augments_as_it_would_have(cpu, ported, folder):
    path = ported / "persistent_worker.py"
    ended, resumed = (cpu.run(path, folder=folder, env=env) for env in ({"PREEMPT": 2}, {}))
    assert ended.output + resumed.output == cpu.run(path).output
    assert resumed.output.endswith("final_loss=0.0471\n")


@pytest.mark.parametrize("use", USES_OF_WORKERS)
def test_workers_and_data_sets_keep_their_generators(cpu, port, folder, use):
    check_resumes(cpu, folder, port(WORKERS + USES_OF_WORKERS[use] + "print(total)\n"))


SKIPPED_STEPS = """import torch
torch.manual_seed(0)
model = torch.nn.Linear(2, 1).cuda()
optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
scaler = torch.amp.GradScaler("cuda")
for step in range(9):
    optimizer.zero_grad()
    scaler.scale(model(torch.randn(2).cuda()).square().sum()).backward()
    if step in (1, 2, 4, 5):
        model.bias.grad += torch.inf
    scaler.step(optimizer)
    scaler.update()
print(optimizer.state[model.bias]["step"].item())
"""
BAD_LABEL = """import torch
model = torch.nn.Linear(2, 3).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(9):
    label = torch.tensor([7 if step == 2 else 0]).cuda()
    torch.nn.functional.cross_entropy(model(torch.ones(1, 2).cuda()), label).backward()
    optimizer.step()
"""


def test_a_checkpoint_knows_that_the_step_before_it_was_skipped(xla, port, folder):
    whole, _ = check_resumes(xla, folder, port(SKIPPED_STEPS))
    assert whole.output == "5.0\n"


def test_no_checkpoint_is_made_past_an_error(xla, port, folder):
    path = port(BAD_LABEL)
    for _ in range(2):
        failed = xla.run(path, folder=folder, minutes=0)
        assert failed.status == 1
        assert "Target 7 is out of bounds" in failed.errors


HOOKS = """import sys, torch
torch.manual_seed(0)
model = torch.nn.Linear(2, 1).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
peaks, calls = [], 0
def damp(grad):
    global calls
    calls += 1
    return grad / calls
model.register_forward_hook(lambda _, given, result: peaks.append(result.item()))
model.bias.register_hook(damp)
for step in range(9):
    if step == 1 and sys.argv[1:]:
        model.weight.register_hook(damp)
    model(torch.randn(2).cuda()).square().backward()
    optimizer.step()
print(peaks, calls)
"""


def test_what_hooks_keep_is_saved(cpu, port, folder):
    check_resumes(cpu, folder, port(HOOKS))


def test_a_hook_that_training_added_is_refused(cpu, port, folder):
    path = port(HOOKS)
    cpu.run(path, "late", folder=folder, kill=[SIGTERM, 3])
    refused = cpu.run(path, "late", folder=folder)
    assert refused.status == 1
    assert "added a hook to `model['weight']`" in refused.errors

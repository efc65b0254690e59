"""A resume loads no earlier batch where that is exact, and all of them elsewhere."""

import sys
import textwrap
import types
from signal import SIGTERM

import pytest

BATCHES, STOP = 60, 110  # in each of three epochs; the stop comes in the second

TRAINING = """
import itertools, os, random, numpy as np
from torch.utils.data import DataLoader, Dataset
from tqdm.auto import tqdm
FILE = os.devnull
sys.addaudithook(lambda event, a: event == "open" and a[0] == FILE and os.write(2, b"<load>"))
random.seed(0), np.random.seed(0), torch.manual_seed(0)
class Plain(Dataset):
    def __init__(self):
        self.rows, self.calls = torch.arange(60.0), [0]
    def __len__(self):
        return len(self.rows)
    def __getitem__(self, i):
        with open(FILE):
            return self.rows[i]
class Noisy(Plain):
    def __getitem__(self, i):
        return super().__getitem__(i) + torch.rand(()) + random.random() + np.random.rand()
class Counting(Noisy):
    def __getitem__(self, i):
        self.calls[0] += 1
        return super().__getitem__(i) + self.calls[0]
class Backwards(torch.utils.data.Sampler):
    def __iter__(self):
        return iter(range(59, -1, -1))
def seed(worker):
    np.random.seed(torch.initial_seed() % 2**32)
loader = DataLoader({loader})
for epoch in anydevice.resumable(range(3), state=lambda: (model, optimizer, loader)):
    for item in anydevice.resumable({items}, state=lambda: (model, optimizer, loader)):
        step()
        print(item[-1].tolist(), flush=True)
"""


def loads_until_the_second_stop(cpu, path, folder):
    """A run is stopped, and again two steps after it has resumed."""
    whole = cpu.run(path)
    # With rarer saves, a stop in so short an epoch would wait for its end.
    first = cpu.run(path, folder=folder, minutes=0, kill=[SIGTERM, STOP])
    second = cpu.run(path, folder=folder, kill=[SIGTERM, 2])
    last = cpu.run(path, folder=folder)
    assert (first.status, second.status, last.status) == (-SIGTERM, -SIGTERM, 0), second.errors
    assert len(whole.output.splitlines()) == 3 * BATCHES
    assert [len(one.output.splitlines()) for one in (first, second)] == [STOP, 2]
    assert first.output + second.output + last.output == whole.output
    return second.errors.count("<load>")


@pytest.mark.parametrize(
    ("loader", "items", "most"),
    [
        ("Noisy(), shuffle=True", "loader", 5),
        ("Noisy(), shuffle=True", "enumerate(tqdm(loader))", 5),
        # Workers also load ahead, at the start and at the end.
        ("Noisy(), shuffle=True, num_workers=2, worker_init_fn=seed", "enumerate(loader)", 25),
        (
            "Noisy(), sampler=Backwards(), num_workers=2, persistent_workers=True",
            "tqdm(loader)",
            25,
        ),
    ],
)
def test_random_items_are_skipped_exactly(cpu, script, folder, loader, items, most):
    path = script(TRAINING.format(loader=loader, items=items))
    assert 0 < loads_until_the_second_stop(cpu, path, folder) <= most


@pytest.mark.parametrize(
    ("loader", "items"),
    [
        ("Counting(), num_workers=2", "loader"),
        ("Plain(), sampler=Backwards()", "loader"),
        ("Plain()", "itertools.accumulate(loader)"),
    ],
)
def test_what_may_keep_state_is_loaded_again(cpu, script, folder, loader, items):
    path = script(TRAINING.format(loader=loader, items=items))
    assert loads_until_the_second_stop(cpu, path, folder) >= STOP - BATCHES + 2


def test_a_pass_in_which_an_item_raised_is_not_skipped(cpu, script, folder):
    path = script("""
class Holed(torch.utils.data.Dataset):
    def __len__(self):
        return 20
    def __getitem__(self, i):
        return torch.tensor(i + 0 // (i - 3))
batches = anydevice.tracked(torch.utils.data.DataLoader(Holed()))
for i in anydevice.resumable(range(12), state=lambda: (model, batches)):
    try:
        print(next(batches).add_(0))
    except ZeroDivisionError:
        pass
    step()
""")
    assert cpu.run(path, folder=folder, kill=[SIGTERM, 8]).status == -SIGTERM
    resumed = cpu.run(path, folder=folder)
    assert (resumed.status, resumed.output) == (1, "")


DATA_SET = """
import collections, dataclasses, functools, json, os, random
import numpy as np, torch
from PIL import Image
from random import randint, shuffle
from torchvision import datasets, transforms
from torchvision.transforms import v2, functional as TF
seen = []
@dataclasses.dataclass
class Settings:
    span: int = 4
    pop: int = 1
def remember(i):
    seen.append(i)
def counter():
    count = 0
    def bump():
        nonlocal count
        count = count + 1
    return bump
class Items({base}):
    def __init__(self):
        self.rows, self.names, self.settings = np.zeros((4, 4)), [("a", 0)], Settings()
        self.mode, self.held = "train", {held}
    @property
    def last(self):
        return self.names.pop()
    def unused(self):
        self.rows = None
    def __getitem__(self, i):
{body}
"""


@pytest.fixture
def is_stateless(monkeypatch, tmp_path):
    from tpuport.anydevice._resume.stateless import are_stateless

    def check(body="return self.held(i)", held="None", base="torch.utils.data.Dataset"):
        module = types.ModuleType("items_of_a_user")
        module.__file__ = str(tmp_path / "items.py")
        monkeypatch.setitem(sys.modules, module.__name__, module)
        source = DATA_SET.format(body=textwrap.indent(body, " " * 8), held=held, base=base)
        exec(source, vars(module))
        return are_stateless(module.Items())

    return check


@pytest.mark.parametrize(
    "parts",
    [
        {"body": "return torch.from_numpy(self.rows[i : i + self.settings.span].astype(np.int64))"},
        {"body": "return Image.open(os.path.join(self.mode, self.names[i][0])).convert('RGB')"},
        {"body": "return TF.hflip(self.rows[i]) if randint(0, 1) else np.random.rand()"},
        {"body": "rows = []\nfor j in range(i):\n    rows.append(self.rows[j])\nreturn rows"},
        {"body": "return [self.mode for _ in json.load(open(i))]"},
        {"held": "transforms.Compose([transforms.RandomResizedCrop(4), transforms.ToTensor()])"},
        {"held": "v2.Compose([v2.RandAugment(), v2.ToImage(), v2.Normalize([0], [1])])"},
        {"held": "transforms.Lambda(lambda x: x / 255)"},
        {"held": "torch.utils.data.Subset(torch.utils.data.TensorDataset(torch.ones(2)), [0])"},
        {"held": "datasets.folder.default_loader", "base": "object"},
    ],
    ids=str,
)
def test_what_only_reads_is_stateless(is_stateless, parts):
    assert is_stateless(**parts)


@pytest.mark.parametrize(
    "parts",
    [
        {"body": "self.rows = i"},
        {"body": "self.rows[i] = 1"},
        {"body": "row = self.rows[i]\nrow /= 2"},
        {"body": "torch.from_numpy(self.rows).mul_(2)"},
        {"body": "np.stack([i], out=self.rows)"},
        {"body": "del self.names[0]"},
        {"body": "global seen\nseen = i"},
        {"body": "remember(i)"},
        {"body": "shuffle(self.names)"},
        {"body": "np.random.shuffle(self.rows)"},
        {"body": "return self.last"},
        {"body": "return self.names.pop()"},  # `Settings` has a member of that name.
        {"body": "self = self.names\nreturn self.pop()"},
        {"body": "return (self.names if i else self).pop()"},
        {"body": "rows = self.names if i else []\nrows.append(i)"},
        {"body": "setattr(self, 'rows', i)"},
        {"body": "self.__init__()"},
        {"body": "return [self.unused() for _ in range(i)]"},
        {"body": "import time\nreturn time"},
        {"held": "counter()"},
        {"held": "seen.append"},
        {"held": "functools.partial(remember)"},
        {"held": "functools.lru_cache(lambda i: i)"},
        {"held": "random.Random(0).random"},
        {"held": "[[np.random.default_rng(0)]]", "body": "return self.held[0][0].random()"},
        {"held": "collections.defaultdict(int)", "body": "return self.held[i]"},
        {"held": "iter([1])", "body": "return list(self.held)"},
        {"held": "transforms.Compose([transforms.Lambda(remember)])"},
        {"held": "transforms.Normalize([0], [1], inplace=True)"},
        {"held": "torch.nn.Sequential(torch.nn.BatchNorm1d(1))"},
        {"body": "return i", "base": "list"},
    ],
    ids=str,
)
def test_what_could_write_is_not(is_stateless, parts):
    assert not is_stateless(**parts)


def test_a_folder_of_images_is_stateless(tmp_path):
    from torchvision import datasets, transforms

    from tpuport.anydevice._resume.stateless import are_stateless

    (tmp_path / "cats").mkdir()
    (tmp_path / "cats/1.png").touch()
    assert are_stateless(datasets.ImageFolder(tmp_path, transforms.RandomHorizontalFlip()))

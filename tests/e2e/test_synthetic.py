"""`--synthetic` and `--shapes`: proofs without the script's data."""

import numpy as np

import tpu_compiler

TRAINING = """
import numpy as np
import torch
import torch_xla
from torch import nn
from torch.utils.data import DataLoader, Dataset, random_split


class Patients(Dataset):
    def __init__(self, folder):
        with open(folder + "/records.csv") as file:
            self.rows = np.loadtxt(file, delimiter=",", dtype="float32")

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        row = self.rows[index]
        return {"signs": row[:5], "stage": int(row[5]), "name": "patient"}


device = torch_xla.device()
scale = torch.from_numpy(np.load("data/scale.npy")).to(device)
training, _ = random_split(Patients("data"), [90, 10])
model = nn.Linear(5, 4).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for batch in DataLoader(training, batch_size=8, shuffle=True, num_workers=1):
    assert len(batch["name"]) == len(batch["stage"])
    output = model(batch["signs"].to(device) * scale)
    loss = nn.functional.cross_entropy(output, batch["stage"].to(device))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    torch_xla.sync()
"""
SHAPES = "data/scale.npy = float32[5]; {signs: float32[B,5], stage: int64[B] in 0..3, name: str[B]}"


def test_recorded_shapes_serve_once_the_data_is_gone(tpuport, xla_python, tmp_path):
    (tmp_path / "train.py").write_text(TRAINING)
    (tmp_path / "data").mkdir()
    rows = np.random.default_rng(0).normal(size=(100, 6))
    rows[:, 5] = np.arange(100) % 4
    np.savetxt(tmp_path / "data/records.csv", rows, delimiter=",")
    np.save(tmp_path / "data/scale.npy", np.full(5, 2, "float32"))
    line = ("--python", xla_python, "--steps", 6, "train.py")

    code, real = tpuport.json("verify", *line)
    assert (code, real["data"]) == (0, {"synthetic": False, "shapes": SHAPES})
    assert not any("data path" in item for item in real["not_reached"])

    (tmp_path / "data").rename(tmp_path / "locked")
    code, made_up = tpuport.json("verify", "--synthetic", *line)
    assert (code, made_up["data"]) == (0, {"synthetic": True, "shapes": SHAPES})
    assert made_up["not_reached"][-1].startswith("the data path")
    assert made_up["totals"]["steps"] == real["totals"]["steps"]
    assert len({step["loss"] for step in made_up["steps"]}) == 6


def test_fit_sizes_stated_shapes_at_the_loaders_batch_size(tpuport, xla_python, tmp_path):
    script = TRAINING.replace("batch_size=8", "batch_size=512").replace("[90, 10]", "[4096, 10]")
    (tmp_path / "train.py").write_text(script.replace("Linear(5,", "Linear(2048,"))
    shapes = SHAPES.replace("5]", "2048]")
    code, result = tpu_compiler.fit(
        tpuport.json, "--python", xla_python, "--chip", "v5e", "--shapes", shapes, "train.py"
    )
    assert code == 0
    assert 512 * 2048 * 4 <= result["chips"][0]["kept_bytes"] < 3 * 512 * 2048 * 4
    assert any("data path" in note for note in result["notes"])


def test_a_memory_map_is_recorded_and_made_up(tpuport, xla_python, tmp_path):
    (tmp_path / "train.py").write_text(
        'import numpy as np\ntokens = np.memmap("tokens.bin", dtype=np.uint16, mode="r")\n'
        'raise ValueError(f"{tokens.dtype} {len(tokens)} {tokens.max()}")\n'
    )
    (np.arange(900) % 7).astype("uint16").tofile(tmp_path / "tokens.bin")
    _, real = tpuport.json("verify", "--python", xla_python, "train.py")
    assert real["data"]["shapes"] == "tokens.bin = uint16[900] in 0..6"
    (tmp_path / "tokens.bin").unlink()
    _, made_up = tpuport.json("verify", "--python", xla_python, "--synthetic", "train.py")
    assert "uint16 900 6" in made_up["findings"][0]["message"]


def test_synthetic_with_no_shapes_says_how_to_give_them(tpuport, tmp_path):
    (tmp_path / "train.py").write_text(TRAINING)
    result = tpuport("verify", "--synthetic", "train.py")
    assert result.returncode == 2
    assert "--shapes 'float32[" in result.stderr

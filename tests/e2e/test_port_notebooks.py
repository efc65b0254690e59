"""Notebooks with scripts in their cells, with cells that do not parse, and with many cells."""

import json
import os
import subprocess

import pytest

START = "import torch\nloader = torch.utils.data.DataLoader([(torch.ones(2), torch.ones(2))] * 2)\n"
TRAIN = """model = torch.nn.Linear(2, 2).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
total = 0.0
for x, y in loader:
    loss = torch.nn.functional.mse_loss(model(x.cuda()), y.cuda())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    total += loss.item()
print("trained", total > 0)
"""
ENGINE = """def train(model, loader, optimizer):
    for x in loader:
        model(x).sum().backward()
        optimizer.step()
"""
CALLER = """import torch
from parts import engine
model = torch.nn.Linear(2, 2).cuda()
engine.train(model, torch.utils.data.DataLoader([]), torch.optim.SGD(model.parameters()))
"""


class Notebook:
    def __init__(self, path):
        self.path = path

    def write(self, *sources):
        cells = [{"cell_type": "code", "source": s.splitlines(keepends=True)} for s in sources]
        self.path.write_text(json.dumps({"cells": cells, "nbformat": 4}, indent=1))

    def cells(self):
        return ["".join(cell["source"]) for cell in json.loads(self.path.read_text())["cells"]]

    def body(self, index):
        return self.cells()[index].partition("\n")[2]


@pytest.fixture
def notebook(tmp_path):
    return Notebook(tmp_path / "run.ipynb")


def output_of(python, *arguments, cwd):
    result = subprocess.run(
        [python, *arguments],
        cwd=cwd,
        env={**os.environ, "TPUPORT_DEVICE": "cpu", "PYTHONPATH": ""},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_a_written_script_is_audited_ported_and_runs(tpuport, notebook, xla_python, tmp_path):
    notebook.write(START + TRAIN, "%%writefile train.py\n" + START + TRAIN, "!python train.py")
    original = notebook.path.read_bytes()
    places = {(f["path"], f["cell"], f["line"]) for f in tpuport.json("audit")[1]["findings"]}
    assert {("run.ipynb", 1, 3), ("run.ipynb", 2, 4)} <= places

    assert tpuport("port").returncode == 0
    # A later cell may look at a notebook's variables, so only the script defers its sum.
    assert notebook.body(1).replace("anydevice.item(loss)", "loss.item()") == notebook.cells()[0]
    assert tpuport.json("port")[1]["files"] == []
    (tmp_path / "train.py").write_text(notebook.body(1))
    assert output_of(xla_python, "train.py", cwd=tmp_path) == "trained True\n"
    tpuport("port", "--undo")
    assert notebook.path.read_bytes() == original


@pytest.mark.parametrize(
    ("first", "magic", "script", "folder"),
    [
        ("", "%%writefile 'my jobs/a.py'", "my jobs/a.py", "."),
        ("%cd jobs", "%%file a.py", "jobs/a.py", "jobs"),
        ("", "%%writefile /content/a.py", "elsewhere/a.py", "."),
        ("", "%%writefile $name", "jobs/a.py", "."),
        ("import os; os.chdir('jobs')", "%%script python3", "jobs/a.py", "jobs"),
    ],
)
def test_a_script_finds_the_runtime_from_where_it_is_written(
    tpuport, notebook, write_files, xla_python, tmp_path, first, magic, script, folder
):
    notebook.write(first, f"{magic}\ndef move(x):\n    return x.cuda()\nprint('found')\n")
    assert tpuport("port").returncode == 0
    assert "anydevice.to_device" in notebook.body(1)
    write_files({script: notebook.body(1)})
    assert output_of(xla_python, tmp_path / script, cwd=tmp_path / folder) == "found\n"


def test_appended_cells_are_one_script(tpuport, notebook):
    notebook.write("%%writefile a.py\n" + START, "x = 1", "%%writefile -a ./a.py\n" + TRAIN)
    assert tpuport("port").returncode == 0
    first, between, last = notebook.cells()
    assert ("import anydevice" in first, between, "import" in last) == (True, "x = 1", False)
    assert "anydevice.end_step()" in last


@pytest.mark.parametrize("on_disk", [{}, {"parts/engine.py": "def train(*_):\n    pass\n"}])
def test_the_notebooks_import_means_its_own_cell(tpuport, notebook, write_files, on_disk):
    write_files(on_disk)
    notebook.write("%%writefile parts/engine.py\n" + ENGINE, CALLER)
    assert tpuport("port").returncode == 0
    assert "anydevice.end_step()" in notebook.body(0)


def test_a_cell_that_does_not_parse_is_named_and_the_rest_is_ported(tpuport, notebook):
    notebook.write("y = x.cuda(", START, TRAIN, "%%writefile a.py\nfor x in", ")")
    code, result = tpuport.json("port")
    broken = [f["cell"] for f in result["findings"] if f["code"] == "SYN001"]
    assert (code, sorted(broken)) == (1, [1, 4, 5])
    cells = notebook.cells()
    assert (cells[0], "anydevice.end_step()" in cells[2]) == ("y = x.cuda(", True)

    notebook.write("y = x.cuda()", *cells[1:3])
    assert tpuport("port").returncode == 0
    assert notebook.cells()[0] == "import anydevice\ny = anydevice.to_device(x)"


def test_the_imports_of_a_broken_cell_count_for_the_verdict(tpuport, notebook):
    notebook.write("import torch\nfor x in", "x = 1")
    assert tpuport.json("audit")[1]["verdict"] == "port"


@pytest.mark.parametrize("command", ["audit", "port"])
def test_code_that_is_not_read_is_named(tpuport, notebook, command):
    notebook.write(
        "%%cython\nx.cuda()",
        "!python -c 'import torch; torch.ones(1).cuda()'",
        "%%bash\ncat > a.py <<END\nimport torch\nEND",
        "%%writefile run.sh\npython a.py",
        "%%writefile -a old.py\n    x.cuda()",
        "!pip install torch\n!nvidia-smi\n%matplotlib inline",
        "%%html\n<b>cuda</b>",
    )
    skipped = tpuport.json(command)[1]["skipped"]
    assert [each["reason"].split()[1] for each in skipped] == list("12345")


def test_each_of_many_trainings_is_ported_as_one_of_few(tpuport, notebook):
    notebook.write(START, *[TRAIN] * 400)
    assert tpuport("port").returncode == 0
    many = notebook.cells()
    notebook.write(START, *[TRAIN] * 3)
    tpuport("port")
    assert set(many[2:-1]) == {notebook.cells()[2]}

"""No credential of the corpus is uploaded or shown, wherever it is kept."""

import gzip
import json
import sqlite3

import pytest

import secret_corpus
from mcp_wire import Wire

LEAKS = secret_corpus.leaks(seed=0)


@pytest.fixture
def leaky(write_files):
    write_files({path: text for path, (text, _) in LEAKS.items()})
    write_files({"train.py": secret_corpus.GPU, **secret_corpus.harmless(seed=0)})


def shown_in(text):
    return [path for path, (_, key) in LEAKS.items() if key[-12:] in text]


@pytest.mark.usefixtures("leaky")
def test_each_file_is_held_back_and_no_harmless_one(tpuport):
    _, plan = tpuport.json("run", "--dry-run", "train.py")
    held = {file["path"] for file in plan["held_back"] if "SEC001" in file["reason"]}
    assert held == set(LEAKS)
    _, audit = tpuport.json("audit", "--select", "SEC001")
    assert {finding["path"] for finding in audit["findings"]} == set(LEAKS)


@pytest.mark.usefixtures("leaky")
@pytest.mark.parametrize(
    "command",
    [
        "audit",
        "audit --output-format sarif",
        "prompt",
        "port --diff",
        "port --output-format json",
        "env --dry-run hex",
        "run --dry-run train.py",
    ],
)
def test_no_command_shows_one(tpuport, command):
    result = tpuport(*command.split())
    assert result.returncode in (0, 1)
    assert shown_in(result.stdout + result.stderr) == []


@pytest.mark.usefixtures("leaky")
def test_nor_does_a_report_before_or_after_the_port(tpuport, tmp_path):
    for _ in range(2):
        tpuport("report", "--no-fit", "-o", "report.html")
        page = (tmp_path / "report.html").read_text()
        assert "default=&#34;****" in page
        assert shown_in(page) == []
        tpuport("port")
    assert LEAKS["hex/flag.py"][1] in (tmp_path / "hex/flag.py").read_text()


def test_nor_does_the_server(binary, write_files, tmp_path):
    names = ("hex/long_flag.py", "hex/getenv.py", "hex/magic.ipynb", "other/embedded.py")
    write_files({name: LEAKS[name][0] for name in names})
    with Wire(binary, tmp_path) as server:
        reply = json.dumps(server.call("port_preview"))
    assert "****" in reply
    assert shown_in(reply) == []


@pytest.mark.parametrize("index", ["gemfury", "cloudsmith", "own"])
def test_nor_does_a_plan_with_a_token_in_the_path_of_an_index(tpuport, write_files, index):
    text, _ = LEAKS[f"{index}/requirements.txt"]
    write_files({"train.py": secret_corpus.GPU, "requirements.txt": text})
    for command in ("run --dry-run train.py", "env --dry-run"):
        result = tpuport(*command.split())
        assert "****" in result.stdout + result.stderr
        assert shown_in(result.stdout + result.stderr) == []


def test_a_masked_diff_says_that_it_is_no_patch(tpuport, write_files):
    write_files({"flag.py": LEAKS["hex/flag.py"][0]})
    assert "not a patch to apply" in tpuport("port", "--diff").stderr


def test_data_that_could_not_be_screened_is_named(tpuport, write_files, tmp_path):
    records = "patient_id,diagnosis\n1,flu\n"
    far_in = "a line of prose\n" * 50_000 + LEAKS["hex/login.sh"][0]
    write_files({"train.py": "", "visits.csv.gz": gzip.compress(records.encode())})
    write_files({"notes.txt": far_in, "lab.p12": b"0\0\1", "plain.csv": "x,y\n1,2\n"})
    database = sqlite3.connect(tmp_path / "visits.db")
    database.execute("create table visits (patient_id)")
    database.close()
    _, plan = tpuport.json("run", "--dry-run", "train.py")
    assert plan["unscreened"] == ["visits.csv.gz", "visits.db"]
    assert [file["path"] for file in plan["held_back"]] == ["lab.p12", "notes.txt"]
    assert "visits.csv.gz, visits.db" in tpuport("run", "--dry-run", "train.py").stdout

"""`--on`, and with it all that happens on a machine whether it is rented or not."""

import json
import os
import signal
import subprocess
import sys
import zipfile

import pytest

from cloud_rig.jobs import BARE, MODEL

TOKEN = "hf_" + "a1B2c3D4" * 5
SHOW = """
import json, os, sys
files = sorted(os.path.relpath(os.path.join(d, f), "..") for d, _, fs in os.walk("..") for f in fs)
json.dump({"arguments": sys.argv[1:], "files": files}, open("seen.json", "w"))
"""


@pytest.fixture
def lab(rig):
    yield rig.add_host("lab")
    assert rig.google.requests == []


def test_arguments_arrive_unchanged_and_only_the_right_files_do(rig, lab):
    rig.write({".git/HEAD": "", ".gitignore": "data/\nold/\n", "data/a b.txt": "", "old/x": ""})
    rig.write({"src/show.py": SHOW, ".env": "KEY=1", "notes.md": TOKEN})
    (rig.project / "link.py").symlink_to("src/show.py")
    (lab.home.parent / "outside.txt").write_text("")
    arguments = ["a b", "it's", '"$HOME"', "`id`; *", "", "é\n", "--yes", "\\"]
    rig.project /= "src"
    data = ["--data", "../data", "--data", lab.home.parent / "outside.txt"]
    result = rig("run", "--on", "lab", *data, *BARE, "show.py", *arguments)

    seen = json.loads((rig.results() / "files/src/seen.json").read_text())
    assert seen["arguments"] == arguments
    assert seen["files"] == [
        ".gitignore",
        "data/a b.txt",
        "link.py",
        "src/outside.txt",
        "src/show.py",
    ]
    assert "notes.md: this looks like a Hugging Face token" in result.stdout
    assert lab.files("*") == []


def test_a_token_reaches_the_job_and_no_file_log_or_command_line(rig, lab, counter):
    job = "import os; t = os.environ['HF_TOKEN']; print('token', t, len(t), os.getenv('OTHER'))"
    job += "; import count"
    job = "import os; print(os.environ['DB_PASSWORD'], os.environ['MODE']); " + job
    rig.write({"job.py": job})
    secrets = {"DB_PASSWORD": "w0rd", "MODE": "on", "HF_TOKEN": TOKEN, "OTHER": "not named"}
    run = rig.start(
        "run",
        "--on",
        "lab",
        "--env",
        "HF_TOKEN,GATE,DB_PASSWORD,MODE",
        *BARE,
        "job.py",
        env=secrets,
    )
    run.until(lambda: "starting after" in run.text)
    assert f"*** on\ntoken *** {len(TOKEN)} None" in run.stdout
    assert [line for line in lab.processes().values() if TOKEN.encode() in line] == []
    files = [path for path in rig.folder.rglob("*") if path.is_file() and not path.is_symlink()]
    assert [path for path in files if TOKEN.encode() in path.read_bytes()] == []


def test_the_job_outlives_the_laptop_and_a_talkative_login_script(rig, lab, counter):
    keys = lab.home.parent / "keys"
    keys.write_text(
        'command="printf Welcome; eval \\"$SSH_ORIGINAL_COMMAND\\"" ' + keys.read_text()
    )
    run = rig.start("run", "--on", "lab", *counter.line)
    run.until(lambda: "starting after" in run.text)
    lab.cut_connections()
    counter.allow(1)
    run.until(lambda: "step 1" in run.stdout)
    run.popen.send_signal(signal.SIGHUP)
    assert "is running" in run.wait(0).stdout
    counter.allow(3)
    assert "step 3" in rig("logs", "--follow").stdout
    rig("run", "--attach")
    assert (rig.results() / "files/model.bin").read_bytes() == MODEL
    assert (
        rig.results() / "logs/1.txt"
    ).read_text() == "starting after step 0\nstep 1\nstep 2\nstep 3\n"
    assert len(counter.starts()) == 1


def test_a_run_that_reached_its_limit_goes_on_from_its_results(rig, lab, counter):
    counter.allow(2)
    run = rig.start("run", "--on", "lab", "--max-hours", 10 / 3600, *counter.line).wait(3)
    assert "reached its time limit" in run.stdout
    assert " --on lab " in run.stdout.partition("tpuport run --from")[2]
    results = rig.results()
    counter.allow(3)
    rig("run", "--on", "lab", "--from", results, "--results", "second", *counter.line)
    (history,) = rig.project.glob("second/*/files/history.txt")
    assert history.read_text() == "1\n2\n3\n"
    assert counter.starts()[-1][1] == len((results / "files/history.txt").read_text().split())


def test_a_failed_job_gives_its_code_its_log_and_its_files_but_no_link(rig, lab):
    cell = "import os; os.symlink('/etc/passwd', 'p'); open('half', 'w')"
    cell += "; print('\\x1b[2J'); raise SystemExit(9)"
    rig.write({"job.ipynb": json.dumps({"cells": [{"cell_type": "code", "source": cell}]})})
    result = rig("run", "--on", "lab", *BARE, "job.ipynb", code=1)
    assert "failed with exit code 9" in result.stdout
    assert "\x1b" not in result.text
    assert os.listdir(rig.results() / "files") == ["half"]


def test_what_lies_beside_the_project_is_fetched_and_the_home_folder_is_left_alone(rig, lab):
    job = "import os; open('../logs/loss.csv', 'w'); open(os.path.expanduser('~/mine'), 'w')"
    rig.write({"job.py": job})
    fetched = rig.json("run", "--on", "lab", *BARE, "job.py")["fetched"]
    assert fetched["outside"] == ["outside/beside/logs/loss.csv"]
    assert (lab.home / "mine").exists()


def test_status_shows_what_tpu_info_prints(rig, lab, counter):
    program = lab.home / ".local/bin/tpu-info"
    program.parent.mkdir(parents=True)
    program.write_text("#!/bin/sh\necho '| 0 | 18.45 GiB / 31.25 GiB | 97.00% |'\n")
    program.chmod(0o755)
    (lab.home / "python").symlink_to(sys.executable)
    rig(
        "run",
        "--on",
        "lab",
        "--detach",
        "--stack",
        "none",
        "--python",
        "~/python",
        "--env",
        "GATE",
        "count.py",
    )
    name = next(rig.state.glob("runs/*")).name
    assert rig("status", name).stdout.splitlines()[1].split()[2:] == [
        "running",
        "18.4",
        "of",
        "31.2",
        "GiB",
        "97%",
    ]


def test_uv_builds_the_environment_once(rig, tmp_path):
    with zipfile.ZipFile(tmp_path / "tiny-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("tiny.py", "print('tiny is here')")
        wheel.writestr(
            "tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1\n"
        )
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr("tiny-1.dist-info/RECORD", "")
    path = f"{rig.environment['PATH']}:{os.path.dirname(sys.executable)}:{real_uv_folder()}"
    rig.add_host("lab", {"PATH": path, "UV_FIND_LINKS": str(tmp_path)})
    rig.write({"job.py": "import tiny", "requirements.txt": "tiny\nflash-attn\n"})
    version = "{}.{}".format(*sys.version_info)
    first, second = (
        rig("run", "--on", "lab", "--stack", "none", "--python", version, "job.py") for _ in "12"
    )
    assert "flash-attn: left out" in first.text
    assert ["building a Python" in run.text for run in (first, second)] == [True, False]
    assert "tiny is here" in second.stdout


def real_uv_folder():
    """Behind any shim, which would not work on the other machine."""
    code = "import os; print(os.environ['UV'])"
    words = [
        "uv",
        "run",
        "--no-project",
        "--offline",
        "--python",
        sys.executable,
        "python",
        "-c",
        code,
    ]
    return os.path.dirname(subprocess.check_output(words, text=True).strip())


def test_another_command_runs_there_in_a_copy_that_is_kept_up_to_date(rig, lab):
    rig.write({"train.py": "", "gone.py": ""})
    failure = rig.json("verify", "--on", "lab", "--steps", 1, "train.py", code=2)["error"]
    assert failure["cause"] == "--steps is 1"
    (rig.project / "gone.py").unlink()
    assert "gone.py does not exist" in rig("verify", "--on", "lab", "gone.py", code=2).text


def test_a_host_that_refuses_fails_at_once(rig, lab, counter):
    lab.power_off()
    assert "cannot reach lab" in rig("run", "--on", "lab", *counter.line, code=2).text
    assert "is not a host" in rig("run", "--on=-oProxyCommand=true", *counter.line, code=2).text

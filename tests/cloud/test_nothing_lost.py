"""With the default options, what a job made outlasts the laptop, the terminal and the machine."""

import json
import os
import signal
import subprocess

import pytest

from cloud_rig import ApiError
from cloud_rig.jobs import BARE, MODEL, UNCHECKED
from cloud_rig.rig import wait_until

#: Saves where scripts from clusters do. The first start then waits for its notice.
SCATTER = """
import os, pathlib, signal, sys, time
home, disk = pathlib.Path.home(), pathlib.Path(os.environ["TMPDIR"])
kept = [home / "runs/model.pt", home / ".cache/lab/model.pt", pathlib.Path("../outputs/model.pt")]
kept += [home / ".cache/tpuport/xla/program"]
kept += [pathlib.Path(os.environ["TPUPORT_CHECKPOINT_DIR"], "last")]
print("id", os.environ["WANDB_RUN_ID"], os.environ["WANDB_RESUME"])
if kept[-1].exists():
    print("found", *(path.read_text() for path in [*kept, pathlib.Path("best.pt")]))
    print("times", *(int(path.stat().st_mtime) for path in kept[:2]))
    (home / "runs/old.pt").unlink()
    (disk / "final.pt").write_text("weights")
    sys.exit()
told = []
signal.signal(signal.SIGTERM, lambda *_: told.append(True))
print("waiting")
while not told:
    time.sleep(0.05)
for path in [*kept, home / "runs/old.pt", home / ".netrc", home / ".cache/huggingface/hub/blob"]:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("weights")
os.utime(kept[0], (1000, 1000))
os.utime(kept[1], (2000, 2000))
os.symlink("../outputs/model.pt", "best.pt")
sys.exit(143)
"""


def edit_record(rig, change):
    (path,) = rig.state.glob("runs/*/run.json")
    record = json.loads(path.read_text())
    change(record)
    path.write_text(json.dumps(record))


def test_all_that_a_job_wrote_is_saved_at_a_shutdown_put_back_and_fetched(rig):
    rig.write({"train.py": SCATTER})
    run = rig.start("run", *BARE, "train.py")
    run.until(lambda: "waiting\n" in run.stdout)
    rig.vms[0].announce_shutdown()
    run.until(lambda: "shutdown" in rig.vms[0].files("state.json")[0].read_text())
    rig.preempt()
    run.wait(0)

    assert "found" + " weights" * 6 in run.stdout
    assert "times 1000 2000" in run.stdout
    assert run.stdout.count(f"id {rig.results().name} allow") == 2
    outside = rig.results() / "outside"
    assert {str(path.relative_to(outside)) for path in outside.rglob("*") if path.is_file()} == {
        "beside/outputs/model.pt",
        "home/runs/model.pt",
        "home/.cache/lab/model.pt",
        f"root{rig.vms[1].disk}/final.pt",
        "links.json",
    }
    assert "outside/home/runs/model.pt was written outside the project" in run.stdout


@pytest.mark.parametrize("options", [(), ("--no-bucket",)])
def test_a_packages_job_loses_no_result_and_stores_no_token(rig, options):
    job = """
import os, pathlib, lab
home = pathlib.Path.home()
for path, text in {
    "../../outputs/checkpoints/model.pt": lab.WEIGHTS,
    home / ".keras/models/mine.keras": lab.WEIGHTS,
    home / ".cache/torch/hub/theirs.pt": lab.WEIGHTS,
    "settings.txt": os.environ["LAB_PROJECT"],
    "hf/token": os.environ["HF_TOKEN"],
    home / "lab.conf": f"key = {os.environ['HF_TOKEN']}",
}.items():
    pathlib.Path(path).parent.mkdir(parents=True, exist_ok=True)
    pathlib.Path(path).write_text(text)
"""
    package = {"pyproject.toml": '[project]\nname = "lab"', "src/lab/__init__.py": "WEIGHTS = 'w'"}
    rig.write({"train.py": job, **package})
    passed = {"HF_TOKEN": "hf_" + "a1B2c3D4" * 5, "LAB_PROJECT": "protein-folding"}
    run = rig("run", "--env", ",".join(passed), *options, *BARE, "train.py", env=passed)

    results = rig.results()
    assert {
        str(path.relative_to(results)) for path in results.glob("*/**/*") if path.is_file()
    } == {
        "outside/home/.tpuport/runs/outputs/checkpoints/model.pt",
        "outside/home/.keras/models/mine.keras",
        "files/settings.txt",
        "logs/1.txt",
    }
    for name in ("files/hf/token", "outside/home/lab.conf"):
        assert f"{name} is not saved, since it holds the value of HF_TOKEN" in run.stdout
    assert "~/.cache/torch/hub is not saved" in run.stdout


def test_a_job_that_ends_while_the_laptop_sleeps_saves_and_deletes_its_tpu(rig, counter):
    run = rig.start("run", *counter.line)
    run.until(counter.starts)
    # However long it has run, the watchdog must not take this machine for a forgotten one.
    home = rig.vms[0].home
    function = (home / ".tpuport-watchdog").read_text().partition("until")[0]
    words = ["sh", "-c", function.replace("-mmin -30", "-false") + "is_forgotten"]
    assert (
        subprocess.run(words, env={"home": home, "boot": "0", "PATH": os.defpath}).returncode == 1
    )
    run.popen.send_signal(signal.SIGSTOP)
    rig.vms[0].cut_connections()
    counter.allow(3)
    wait_until(lambda: not rig.machines.all)
    run.popen.send_signal(signal.SIGCONT)
    run.wait(0)
    assert (rig.results() / "files/model.bin").read_bytes() == MODEL
    assert (rig.results() / "logs/1.txt").read_text().endswith("step 3\n")


def test_a_tpu_whose_laptop_went_before_the_job_deletes_itself_and_is_rented_again(rig, counter):
    def boot_impatient(metadata, boot=rig.machines.boot):
        run.popen.kill()
        rig.machines.boot = boot
        script = metadata["startup-script"].replace("-ge $((boot + 1800))", "-ge 0")
        return boot({**metadata, "startup-script": script})

    def an_hour_ago(record):
        (machine,) = record["machines"]
        worker = {"name": "w", "address": rig.vms[0].address, "inner_address": ""}
        machine.update(ready=machine["asked"] - 3600, workers=[worker], user="tpuport")

    rig.machines.boot = boot_impatient
    run = rig.start("run", *counter.unchecked)
    wait_until(lambda: rig.vms and not rig.vms[0].is_on)
    edit_record(rig, an_hour_ago)
    counter.allow(3)
    assert "got no job and deleted itself" in rig("run", "--attach").text
    assert (len(counter.starts()), rig.machines.all) == (1, {})


@pytest.mark.parametrize("moment", ["create", "job"])
def test_a_closed_terminal_leaves_the_job_running(rig, counter, moment):
    run = rig.start("run", *counter.unchecked)
    run.until(counter.starts if moment == "job" else lambda: rig.vms)
    run.popen.send_signal(signal.SIGHUP)
    assert "is running" in run.wait(0).stdout
    counter.allow(3)
    wait_until(lambda: not rig.machines.all)
    assert (rig.storage.files()["files/model.bin"], len(counter.starts())) == (MODEL, 1)


def test_a_machine_that_may_not_delete_itself_powers_off(rig, counter):
    rig("run", "--detach", *counter.unchecked)
    rig.google.refuse("DELETE .*/instances/", ApiError(403, "Not now"), times=4)
    counter.allow(3)
    wait_until(rig.vms[0].has_asked_to_power_off)
    rig.machines.get_instance(None, "p", *next(iter(rig.machines.all))[1:])
    assert (rig.json("run", "--attach")["status"], rig.machines.all) == ("finished", {})


@pytest.mark.parametrize("route", ["compute", "tpu-vm"])
def test_the_job_goes_on_after_a_fault_of_its_host(rig, counter, route):
    counter.allow(1)
    run = rig.start("run", "--on-demand", "--route", route, *counter.unchecked)
    run.until(lambda: rig.copied_checkpoints() == ["step-1"])
    (files,) = rig.vms[0].files("files")
    (files / "late.txt").write_text("not yet saved")
    with rig.google.lock:
        rig.machines.fail_hosts()
    counter.allow(3)
    run.wait(0)

    assert ([step for _, step in counter.starts()], rig.machines.all) == ([0, 1], {})
    if route == "tpu-vm":
        assert (rig.results() / "files/late.txt").exists()
        # Had nobody been attached, the watchdog would not have waited for the deadline.
        shortened = int((rig.vms[0].home / ".tpuport-deadline").read_text())
        assert shortened + 3600 < int((rig.vms[1].home / ".tpuport-deadline").read_text())


def test_the_bucket_follows_the_machine_and_large_data_is_staged_once_before_it(rig, counter):
    rig.write({".gitignore": "data/", "data/shard.bin": ""})
    os.truncate(rig.project / "data/shard.bin", 17 << 20)
    counter.allow(1)
    run = rig.start("run", "--data", "data", *counter.unchecked)
    run.until(lambda: rig.copied_checkpoints() == ["step-1"])
    rig.machines.failures["us-central1-b"] = ("ZONE_RESOURCE_POOL_EXHAUSTED", "Try elsewhere.")
    rig.preempt()
    run.until(lambda: len(counter.starts()) == 2)
    assert [path.stat().st_size for path in rig.vms[1].files("files/data/*")] == [17 << 20]
    counter.allow(3)
    run.wait(0)

    assert (counter.starts()[1][1], "Staged" in run.stdout) == (1, True)
    assert not (rig.results() / "files/data").exists()
    large = [len(one.body) > 1 << 20 for one in rig.google.requests]
    creates = [str(one).endswith("/instances") for one in rig.google.requests]
    assert (sum(large), large.index(True) < creates.index(True)) == (1, True)
    first, second = rig.storage.settings.values()
    assert (first["location"], second["location"]) == ("US-CENTRAL1", "US-EAST5")
    assert int(second["softDeletePolicy"]["retentionDurationSeconds"]) == 0
    assert first["lifecycle"]["rule"][0]["condition"]["matchesPrefix"] == ["tpuport/data/"]
    assert [name.split("/", 3)[3] for name in rig.storage.buckets[first["name"]]] == [
        "files/data/shard.bin"
    ]


def test_the_bucket_is_made_once_and_a_run_goes_on_from_anothers_results(rig, counter):
    counter.allow(1)
    rig("run", "--detach", *counter.unchecked)
    wait_until(rig.copied_checkpoints)
    rig("down")
    counter.allow(3)
    rig("run", "--from", rig.results(), "--results", "second", *counter.unchecked)
    (history,) = rig.project.glob("second/*/files/history.txt")
    assert (history.read_text(), len(rig.storage.buckets)) == ("1\n2\n3\n", 1)


def test_only_the_time_until_a_preemption_counts(rig, counter):
    rig("run", "--detach", *counter.unchecked)
    rig.preempt()
    *_, preemption = rig.machines.operations.values()
    preemption["insertTime"] = "2020-01-01T00:10:00.000-08:00"

    def long_ago(record):
        began = 1577865600  # Ten minutes before that.
        record.update(began=began, deadline=began + 7200)
        record["machines"][0].update(asked=began, ready=began, deadline=began + 7200)

    edit_record(rig, long_ago)
    counter.allow(3)
    assert rig.json("run", "--attach")["status"] == "finished"
    assert rig.machines.creates[1]["scheduling"]["maxRunDuration"]["seconds"] == "6600"


@pytest.mark.parametrize("is_attached", [True, False], ids=["attached", "detached"])
def test_an_extended_run_goes_on_past_its_first_deadline(rig, counter, is_attached):
    # No limit under six minutes can be asked for, so the machine's clock is put forward.
    clock = "import os, time; true = time.time; late = os.path.expanduser('~/late'); "
    clock += "time.time = lambda: true() + 7200 * os.path.exists(late); "
    clock += "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')"
    python = rig.folder / "bin/python3"
    python.write_text(
        f'#!/bin/sh\n[ "$2" = - ] && exec /usr/bin/python3 -I -\n'
        f'[ -e "$2" ] && exec /usr/bin/python3 -I -c "{clock}" "$2"\nexit 2\n'
    )
    python.chmod(0o755)
    counter.allow(1)
    run = rig.start("run", *([] if is_attached else ["--detach"]), *counter.unchecked)
    wait_until(rig.copied_checkpoints)
    assert "--yes" in rig("extend", code=2).text
    assert rig.json("extend", "--hours", 3, "--yes")["max_seconds"] == 5 * 3600
    (rig.vms[0].home / "late").touch()
    if not is_attached:
        run.wait(0)
        wait_until(lambda: not rig.machines.all)
        run = rig.start("run", "--attach")
    run.until(lambda: len(counter.starts()) == 2)
    counter.allow(3)
    run.wait(0)

    assert (rig.results() / "files/history.txt").read_text() == "1\n2\n3\n"
    assert (rig.machines.most_at_once, "preemption" in run.stdout) == (1, False)
    assert "is over" in rig("extend", "--yes", code=2).text


def test_a_sweep_keeps_a_run_of_its_own_for_each_trial(rig):
    show = "import os; print('id', os.getenv('WANDB_RUN_ID'), os.getenv('WANDB_RESUME'))"
    rig.write({"train.py": f"{show}\ndef trial(wandb): wandb.init(reinit=True)"})
    assert "id None auto" in rig("run", *UNCHECKED, *BARE, "train.py").stdout
